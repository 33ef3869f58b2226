// Turns nodes into variables of the public API, and infers what BrainScript leaves open.
#include "BrainScript/Library/Graph.h"
#include "BrainScript/Library/NodeLibrary.h"
#include "BrainScript/Text/Words.h"

#include <algorithm>
#include <utility>

namespace lockstep::brainscript
{
namespace
{
// The assumed shape and dynamic axes of a delay's input, while the loop is not closed yet.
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
        if (m_perSampleCriteria.contains(&input) && !m_perSampleCriteria.contains(node))
            operand = MinibatchTotal(operand);
        else if (const Node* first = FirstSequenceInput();
                 first && operand.DynamicAxes() != first->output.DynamicAxes())
            operand = OnAxesOf(operand, first->output);
        return m_operands[index] = operand;
    }

    Dimensions Shape(size_t index) override
    {
        const Node& input = *node->inputs.at(index);
        return input.form == Node::Form::Stored ? input.shape : (*this)[index].Shape().Dimensions();
    }

    void Infer(size_t index, const Dimensions& proposed) override
    {
        Node& input = *node->inputs.at(index);
        Dimensions& shape = input.shape;
        if (input.form != Node::Form::Stored || input.output.IsInitialized() || ElementCount(shape) != 0 ||
            ElementCount(proposed) == 0)
            return;
        if (std::ranges::count(shape, 0) == std::ssize(shape))
            shape.clear();
        if (shape.size() > proposed.size())
            return;
        shape.resize(proposed.size());
        for (size_t axis = 0; axis < proposed.size(); ++axis)
            shape[axis] = shape[axis] == 0 ? proposed[axis] : shape[axis];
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

    // A delay's shape follows from the loop that it feeds. So the loop is built repeatedly, with a placeholder for each
    // delay's input, until the placeholders have the shapes and axes of those inputs.
    void MakeLoop(const std::vector<Node*>& loop)
    {
        constexpr size_t maxPasses = 50;
        std::map<Node*, DelayedType> assumed;
        for (Node* member : loop)
            if (member->form == Node::Form::Delay)
                assumed[member] = {ElementCount(member->shape) != 0 ? member->shape : Dimensions(), AxesEntering(loop)};
        m_guessesFromScalars = false;
        for (size_t pass = 0; pass < maxPasses; ++pass)
        {
            const Attempt attempt = AttemptLoop(loop, assumed);
            if (Revise(assumed))
                continue;
            if (attempt.isExact)
                return CloseLoop(loop, attempt);
            if (attempt.failure)
                std::rethrow_exception(attempt.failure);
            if (std::exchange(m_guessesFromScalars, true))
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

    const Node* FirstSequenceInput() const
    {
        for (const Node* input : node->inputs)
            if (!node->mixesAxes && input->output.IsInitialized() && input->output.HasSequenceAxis() &&
                (!m_perSampleCriteria.contains(input) || m_perSampleCriteria.contains(node)))
                return input;
        return nullptr;
    }

    // The lengths must be equal, and what has only a batch axis, such as a sequence's last step, has a length of 1. The
    // exception is a delay's initial state, which may have one step where the other input has several.
    cntk::Variable OnAxesOf(const cntk::Variable& operand, const cntk::Variable& sequence) const
    {
        if (node->form == Node::Form::Delay)
            return operand.HasSequenceAxis() ? cntk::Variable(cntk::ReconcileDynamicAxes(operand, sequence)) : operand;
        return operand.DynamicAxes().empty() ? operand : cntk::Variable(cntk::ReconcileEqualLengths(operand, sequence));
    }

    // A weighted sum of criteria over the same samples keeps one term for each sample, like a single criterion.
    bool StaysPerSample(const Node& target) const
    {
        const auto isPerSample = [&](const Node* input) { return m_perSampleCriteria.contains(input); };
        const auto isWeight = [](const Node* input) {
            return input->form == Node::Form::Stored && ElementCount(input->shape) == 1;
        };
        const std::string& operation = target.operation;
        const std::vector<Node*>& inputs = target.inputs;
        if (operation == "Plus" || operation == "Minus" || operation == "Pass" || operation == "Negate")
            return std::ranges::all_of(inputs, isPerSample) &&
                   inputs.front()->output.DynamicAxes() == inputs.back()->output.DynamicAxes();
        return (operation == "ElementTimes" || operation == "Times") && std::ranges::any_of(inputs, isPerSample) &&
               std::ranges::any_of(inputs, isWeight);
    }

    void TryToMake(Node& target, const cntk::Variable& firstOperand)
    {
        node = &target;
        name = Wide(target.name);
        m_operands.assign(Count(), {});
        if (firstOperand.IsInitialized())
            m_operands.front() = firstOperand;
        const bool staysPerSample = StaysPerSample(target);
        if (staysPerSample)
            m_perSampleCriteria.insert(&target);
        for (size_t i = 0; target.form == Node::Form::Elementwise && i < Count(); ++i)
            for (size_t other = 0; other < Count(); ++other)
                Infer(i, Shape(other));

        const cntk::Variable made = target.make(*this);
        if (target.operation == "Mean" || target.operation == "InvStdDev")
            if (Count() == 1)
                statistics.push_back({cntk::Constant(made), (*this)[0], target.operation == "InvStdDev"});
        target.output = name.empty() || made.Name() == name ? made : cntk::Variable(cntk::Alias(made, name));
        if (target.form == Node::Form::Criterion && !made.DynamicAxes().empty())
            m_perSampleCriteria.insert(&target);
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

    // Guesses the shape of a node that cannot be made yet. A scalar operand broadcasts to any shape, so it is used only
    // as a last resort.
    Dimensions GuessedShape(const Node& target) const
    {
        Dimensions guess = target.shape;
        for (const Node* input : target.inputs)
            if (target.form == Node::Form::Elementwise && IsKnown(input))
                if (const Dimensions own =
                        input->output.IsInitialized() ? input->output.Shape().Dimensions() : input->shape;
                    ElementCount(own) > std::max<size_t>(ElementCount(guess), m_guessesFromScalars ? 0 : 1))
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
                    const cntk::Variable placeholder =
                        cntk::PlaceholderVariable(delay->second.shape, type, L"", delay->second.axes);
                    attempt.placeholders[placeholder] = member->inputs.front();
                    Make(*member, placeholder);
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
            if (const Dimensions guess = GuessedShape(*member); ElementCount(guess) != 0)
                member->output =
                    cntk::PlaceholderVariable(guess, type, L"", hasSequence ? AxesEntering({member}) : entering);
        }
        return attempt;
    }

    // Updates the assumptions from the last attempt, and returns whether any of them changed.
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
        for (const auto& [placeholder, input] : attempt.placeholders)
            replacements[placeholder] = input->output;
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

    // Nodes whose value in CNTK is the sum of their output over the minibatch.
    std::set<const Node*> m_perSampleCriteria;
    bool m_guessesFromScalars = false;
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
