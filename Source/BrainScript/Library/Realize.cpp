// Turns nodes into variables of the public API, and infers what BrainScript leaves open.
#include "BrainScript/Library/Families.h"
#include "BrainScript/Library/Graph.h"
#include "BrainScript/Text/Words.h"

#include <algorithm>
#include <utility>

namespace lockstep::brainscript
{
namespace
{
// What a delay in a loop is assumed to be given.
struct DelayedType
{
    Dimensions shape; // Empty while it is unknown.
    std::vector<cntk::Axis> axes;

    bool operator==(const DelayedType&) const = default;
};

class Realizer : public Operands
{
public:
    explicit Realizer(const BuildOptions& options) : m_options(options)
    {
        type = options.type;
        device = options.device;
    }

    std::vector<Statistic> statistics;

    size_t Count() const override { return node->inputs.size(); }

    cntk::Variable operator[](size_t index) override
    {
        if (m_operands.at(index).IsInitialized())
            return m_operands[index];
        Node& input = *node->inputs[index];
        if (input.form == Node::Form::Stored)
            MakeStored(input);
        cntk::Variable operand = input.output;
        if (m_terms.contains(&input) && !m_terms.contains(node))
            operand = MinibatchTotal(operand);
        else if (const Node* leader = SequenceLeader();
                 leader && operand.HasSequenceAxis() && operand.DynamicAxes() != leader->output.DynamicAxes())
            operand = cntk::ReconcileDynamicAxes(operand, leader->output);
        return m_operands[index] = operand;
    }

    Dimensions Shape(size_t index) override
    {
        const Node& input = *node->inputs.at(index);
        return input.form == Node::Form::Stored ? input.shape : (*this)[index].Shape().Dimensions();
    }

    void Infer(size_t index, const Dimensions& offer) override
    {
        Node& input = *node->inputs.at(index);
        Dimensions& shape = input.shape;
        if (input.form != Node::Form::Stored || input.output.IsInitialized() || ElementsOf(shape) != 0 ||
            ElementsOf(offer) == 0)
            return;
        if (std::ranges::count(shape, 0) == std::ssize(shape))
            shape.clear();
        if (shape.size() > offer.size())
            return;
        shape.resize(offer.size());
        for (size_t axis = 0; axis < offer.size(); ++axis)
            shape[axis] = shape[axis] == 0 ? offer[axis] : shape[axis];
    }

    void MakeStored(Node& stored) const
    {
        if (!stored.output.IsInitialized())
            Realizer(m_options).Make(stored);
    }

    void Make(Node& target, const cntk::Variable& firstOperand = {})
    {
        try
        {
            TryToMake(target, firstOperand);
        }
        catch (const std::logic_error& error)
        {
            Interpreter::Fail({}, target.frame,
                              fmt::format("the node '{}' cannot be made: {}", target.name, error.what()));
        }
    }

    // A delay's shape follows from the loop that it feeds. So the loop is made on placeholders, again and again, until
    // they are like what they stand for.
    void MakeLoop(const std::vector<Node*>& loop)
    {
        constexpr size_t mostPasses = 50;
        std::map<Node*, DelayedType> assumed;
        for (Node* member : loop)
            if (member->form == Node::Form::Delay)
                assumed[member] = {ElementsOf(member->shape) != 0 ? member->shape : Dimensions(), AxesEntering(loop)};
        m_trustsScalars = false;
        for (size_t pass = 0; pass < mostPasses; ++pass)
        {
            const Attempt attempt = AttemptLoop(loop, assumed);
            if (Revise(assumed))
                continue;
            if (attempt.isExact)
                return CloseLoop(loop, attempt);
            if (attempt.failure)
                std::rethrow_exception(attempt.failure);
            if (std::exchange(m_trustsScalars, true))
                break;
        }
        const Node& delay = **std::ranges::find(loop, Node::Form::Delay, &Node::form);
        Interpreter::Fail({}, delay.frame,
                          fmt::format("the dimensions of the recurrence through '{}' cannot be inferred, or change at "
                                      "every step: give them to the delay",
                                      delay.name));
    }

private:
    struct Attempt
    {
        std::unordered_map<cntk::Variable, Node*> placeholders;
        bool isExact = true;
        std::exception_ptr failure;
    };

    const Node* SequenceLeader() const
    {
        for (const Node* input : node->inputs)
            if (!node->mixesAxes && input->output.IsInitialized() && input->output.HasSequenceAxis() &&
                (!m_terms.contains(input) || m_terms.contains(node)))
                return input;
        return nullptr;
    }

    // A weighted sum of criteria over the same samples is such a criterion too.
    bool KeepsTerms(const Node& target) const
    {
        const auto isTerms = [&](const Node* input) { return m_terms.contains(input); };
        const auto isWeight = [](const Node* input) {
            return input->form == Node::Form::Stored && ElementsOf(input->shape) == 1;
        };
        const std::string& operation = target.operation;
        const std::vector<Node*>& inputs = target.inputs;
        if (operation == "Plus" || operation == "Minus" || operation == "Pass" || operation == "Negate")
            return std::ranges::all_of(inputs, isTerms) &&
                   inputs.front()->output.DynamicAxes() == inputs.back()->output.DynamicAxes();
        return (operation == "ElementTimes" || operation == "Times") && std::ranges::any_of(inputs, isTerms) &&
               std::ranges::any_of(inputs, isWeight);
    }

    void TryToMake(Node& target, const cntk::Variable& firstOperand)
    {
        node = &target;
        name = Wide(target.name);
        m_operands.assign(Count(), {});
        if (firstOperand.IsInitialized())
            m_operands.front() = firstOperand;
        const bool keepsTerms = KeepsTerms(target);
        if (keepsTerms)
            m_terms.insert(&target);
        for (size_t i = 0; target.form == Node::Form::Elementwise && i < Count(); ++i)
            for (size_t other = 0; other < Count(); ++other)
                Infer(i, Shape(other));

        const cntk::Variable made = target.make(*this);
        if (target.operation == "Mean" || target.operation == "InvStdDev")
            if (Count() == 1)
                statistics.push_back({cntk::Constant(made), (*this)[0], target.operation == "InvStdDev"});
        target.output = name.empty() || made.Name() == name ? made : cntk::Variable(cntk::Alias(made, name));
        if (target.form == Node::Form::Criterion && !made.DynamicAxes().empty())
            m_terms.insert(&target);
    }

    static bool IsKnown(const Node* input)
    {
        return input->form == Node::Form::Stored || input->output.IsInitialized();
    }

    static std::vector<cntk::Axis> AxesEntering(const std::vector<Node*>& nodes)
    {
        for (const Node* member : nodes)
            for (const Node* input : member->inputs)
                if (input->output.IsInitialized() && input->output.HasSequenceAxis())
                    return input->output.DynamicAxes();
        return cntk::Axis::DefaultInputVariableDynamicAxes();
    }

    // For a node that cannot be made yet. A scalar operand is broadcast, so it tells the shape only if nothing else
    // does.
    Dimensions GuessedShape(const Node& target) const
    {
        Dimensions guess = target.shape;
        for (const Node* input : target.inputs)
            if (target.form == Node::Form::Elementwise && IsKnown(input))
                if (const Dimensions own =
                        input->output.IsInitialized() ? input->output.Shape().Dimensions() : input->shape;
                    ElementsOf(own) > std::max<size_t>(ElementsOf(guess), m_trustsScalars ? 0 : 1))
                    guess = own;
        return guess;
    }

    Attempt AttemptLoop(const std::vector<Node*>& loop, const std::map<Node*, DelayedType>& assumed)
    {
        Attempt attempt;
        for (Node* member : loop)
            member->output = {};
        const std::vector<cntk::Axis> entering = AxesEntering(loop);
        for (Node* member : loop)
        {
            try
            {
                if (const auto delay = assumed.find(member); delay != assumed.end() && !delay->second.shape.empty())
                {
                    const cntk::Variable hole =
                        cntk::PlaceholderVariable(delay->second.shape, type, L"", delay->second.axes);
                    attempt.placeholders[hole] = member->inputs.front();
                    Make(*member, hole);
                }
                else if (delay == assumed.end() && std::ranges::all_of(member->inputs, IsKnown))
                    Make(*member);
            }
            catch (const Error&)
            {
                attempt.failure = attempt.failure ? attempt.failure : std::current_exception();
            }
            if (member->output.IsInitialized())
                continue;
            attempt.isExact = false;
            const bool hasSequence = std::ranges::any_of(member->inputs, [](const Node* input) {
                return input->output.IsInitialized() && input->output.HasSequenceAxis();
            });
            if (const Dimensions guess = GuessedShape(*member); ElementsOf(guess) != 0)
                member->output =
                    cntk::PlaceholderVariable(guess, type, L"", hasSequence ? AxesEntering({member}) : entering);
        }
        return attempt;
    }

    // Returns whether anything has changed.
    static bool Revise(std::map<Node*, DelayedType>& assumed)
    {
        bool hasChanged = false;
        for (auto& [delay, assumption] : assumed)
            if (const cntk::Variable& given = delay->inputs.front()->output; given.IsInitialized())
            {
                const DelayedType found{given.Shape().Rank() == 0 ? Dimensions{1} : given.Shape().Dimensions(),
                                        given.DynamicAxes()};
                hasChanged = std::exchange(assumption, found) != found || hasChanged;
            }
        return hasChanged;
    }

    static void CloseLoop(const std::vector<Node*>& loop, const Attempt& attempt)
    {
        std::unordered_map<cntk::Variable, cntk::Variable> replacements;
        for (const auto& [hole, input] : attempt.placeholders)
            replacements[hole] = input->output;
        std::vector<cntk::Variable> outputs;
        std::ranges::transform(loop, std::back_inserter(outputs), &Node::output);
        try
        {
            cntk::Combine(outputs)->ReplacePlaceholders(replacements);
        }
        catch (const std::logic_error& error)
        {
            Interpreter::Fail({}, loop.front()->frame, error.what());
        }
    }

    const BuildOptions& m_options;
    std::vector<cntk::Variable> m_operands;
    std::set<const Node*> m_terms; // Nodes whose value in CNTK is the sum of their output over the minibatch.
    bool m_trustsScalars = false;
};
} // namespace

std::vector<Statistic> Realize(const std::vector<Stage>& stages, const BuildOptions& options)
{
    Realizer realizer(options);
    for (const Stage& stage : stages)
        if (stage.isLoop)
            realizer.MakeLoop(stage.nodes);
        else if (stage.nodes.front()->form != Node::Form::Stored)
            realizer.Make(*stage.nodes.front());
    for (const Stage& stage : stages)
        if (stage.nodes.front()->form == Node::Form::Stored)
            realizer.MakeStored(*stage.nodes.front());
    return realizer.statistics;
}
} // namespace lockstep::brainscript
