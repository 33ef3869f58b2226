#include "Execution/Vetting/GradientCheck.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Execution/Vetting/FiniteDifferences.h"
#include "Graph/FunctionImpl.h"

#include <array>
#include <chrono>
#include <cmath>
#include <numeric>

namespace lockstep::vetting
{
namespace
{
using CNTK::ValuePtr;

// A check tries no more elements once its evaluations have read and written this many, or have taken this long.
constexpr size_t MostWork = size_t{1} << 27;
constexpr std::chrono::seconds LongestGradientCheck{10};

bool IsPadding(const CNTK::NDMaskPtr& mask, size_t element, size_t elements)
{
    return mask && mask->DataBuffer()[element / (elements / mask->Shape().TotalSize())] == CNTK::MaskKind::Invalid;
}

// Returns the elements to try, in order. Mistakes gather at the ends of a tensor and at its extreme values.
std::vector<size_t> ElementsToTry(const Numbers& operand, const Numbers& gradient, const CNTK::NDMaskPtr& mask,
                                  const CNTK::GradientVettingOptions& options)
{
    std::vector<size_t> all(operand.size());
    std::iota(all.begin(), all.end(), size_t{0});
    std::erase_if(all, [&](size_t i) { return IsPadding(mask, i, operand.size()) || !std::isfinite(operand[i]); });
    if (all.empty())
        return all;
    const auto [least, most] = std::ranges::minmax(all, {}, [&](size_t i) { return operand[i]; });
    const size_t steepest = std::ranges::max(
        all, {}, [&](size_t i) { return std::isfinite(gradient[i]) ? std::abs(gradient[i]) : HUGE_VAL; });
    const std::array first{steepest, all.back(), least, most, all.front()};

    std::vector<size_t> chosen;
    for (const size_t element : first)
        if (std::ranges::count(chosen, element) == 0)
            chosen.push_back(element);
    for (size_t i = 0; i < all.size() && chosen.size() < options.elements; ++i)
    {
        std::swap(all[i], all[i + (Mix(options.seed, i) >> 16) % (all.size() - i)]);
        if (std::ranges::count(first, all[i]) == 0)
            chosen.push_back(all[i]);
    }
    chosen.resize(std::min(chosen.size(), options.elements));
    return chosen;
}

class GradientCheck
{
public:
    GradientCheck(CNTK::Function& function, const std::vector<ValuePtr>& values,
                  const CNTK::GradientVettingOptions& options, const DeviceDescriptor& device)
        : m_function(function), m_operands(function.Inputs()), m_values(values), m_options(options), m_device(device)
    {
        for (const Variable& output : function.Outputs())
            if (output.NeedsGradient() && std::ranges::count(m_outputs, output) == 0)
                m_outputs.push_back(output);
        for (size_t i = 0; i < m_operands.size(); ++i)
            if (m_operands[i].NeedsGradient() && !values[i]->IsSparse() && IndexOf(m_operands[i]) == i)
                m_varied.push_back(i);
    }

    Finding Run()
    {
        if (m_outputs.empty() || m_varied.empty())
            return Found(Verdict::Unchecked, "it has no output, or no dense input, that needs a gradient");
        const ValueMap gradients = Differentiate();
        if (!std::ranges::all_of(m_centre, [](double output) { return std::isfinite(output); }))
            return Found(Verdict::Unchecked, "Forward gives a value that is not finite");
        if (OutputsFor(m_values) != m_centre)
            return Found(Verdict::Unchecked, "Forward gives other values each time, so it has no finite differences");

        for (const size_t operand : m_varied)
            if (std::optional<Finding> failure = Compare(operand, gradients.at(m_operands[operand])))
                return *failure;
        if (m_agreeing == 0)
            return Found(Verdict::Unchecked, "all {} elements that were tried lie at kinks, or are lost in rounding",
                         m_tried);
        return Found(Verdict::Passed, "the gradient agrees with finite differences in {} of {} elements{}", m_agreeing,
                     m_elements,
                     m_tried == m_agreeing
                         ? ""
                         : fmt::format("; {} more lie at kinks, or are lost in rounding", m_tried - m_agreeing));
    }

private:
    size_t IndexOf(const Variable& operand) const
    {
        return static_cast<size_t>(std::ranges::find(m_operands, operand) - m_operands.begin());
    }

    CNTK::BackPropStatePtr Forward(std::vector<ValuePtr> values, ValueMap& outputs)
    {
        for (const Variable& output : m_function.Outputs())
            outputs[output] = nullptr;
        for (const ValuePtr& value : values)
            m_work += value->IsSparse() ? 0 : value->Shape().TotalSize();
        if (!m_function.IsComposite())
        {
            for (ValuePtr& value : values) // A user function may keep and change what it is given.
                value = value->DeepClone(false);
            const std::vector<Variable> all = m_function.Outputs();
            return FunctionImpl::Of(m_function).Forward(values, outputs, m_device, {all.begin(), all.end()});
        }
        ValueMap arguments;
        for (size_t i = 0; i < values.size(); ++i)
            if (m_operands[i].IsParameter())
                CNTK::Parameter(m_operands[i]).SetValue(values[i]->Data());
            else if (!m_operands[i].IsConstant())
                arguments[m_operands[i]] = values[i];
        return m_function.Forward(arguments, outputs, m_device, {m_outputs.begin(), m_outputs.end()});
    }

    // Returns the elements of all outputs in one list, with zeros for the padding.
    Numbers Flattened(const ValueMap& outputs)
    {
        Numbers all;
        for (const Variable& output : m_outputs)
            std::ranges::copy(ElementsOf(*outputs.at(output)->Data()), std::back_inserter(all));
        for (size_t i = 0; i < std::min(all.size(), m_weights.size()); ++i)
            all[i] = m_weights[i] == 0 ? 0 : all[i];
        m_work += all.size();
        return all;
    }

    Numbers OutputsFor(const std::vector<ValuePtr>& values)
    {
        ValueMap outputs;
        Forward(values, outputs);
        return Flattened(outputs);
    }

    // A user function need not give its result a mask, because a graph knows it from the dynamic axes.
    CNTK::NDMaskPtr MaskOf(const Variable& output, const CNTK::Value& value) const
    {
        const auto like = std::ranges::find(m_operands, output.DynamicAxes(), &Variable::DynamicAxes);
        const bool inherits = !value.Mask() && !m_function.IsComposite() && like != m_operands.end();
        return inherits ? m_values[IndexOf(*like)]->Mask() : value.Mask();
    }

    // Returns the gradients of a randomly weighted sum of the outputs. Equal weights would hide a Backward that ignores
    // the gradient that it is given, or that mixes up its elements.
    ValueMap Differentiate()
    {
        ValueMap outputs;
        const CNTK::BackPropStatePtr state = Forward(m_values, outputs);
        ValueMap weights;
        for (const Variable& output : m_outputs)
        {
            if (!outputs.at(output))
                ThrowLogicError("Forward gave no value for {}", Describe(output));
            const CNTK::Value& value = *outputs.at(output);
            const CNTK::NDMaskPtr mask = MaskOf(output, value);
            Numbers own(value.Shape().TotalSize());
            for (size_t i = 0; i < own.size(); ++i)
            {
                const double random = Scattered(m_options.seed, m_weights.size());
                own[i] = IsPadding(mask, i, own.size()) ? 0 : (random + std::copysign(1.0, random)) / 2;
                m_weights.push_back(own[i]);
            }
            const NDArrayViewPtr view = TensorOf(own, value.GetDataType(), value.Shape(), m_device);
            weights[output] = std::make_shared<CNTK::Value>(view, mask);
            m_hasFloatOutput = m_hasFloatOutput || value.GetDataType() == DataType::Float;
        }
        m_centre = Flattened(outputs);

        ValueMap gradients;
        for (const Variable& operand : m_operands)
            if (operand.NeedsGradient())
                gradients[operand] = nullptr;
        m_function.Backward(state, weights, gradients);
        for (const size_t operand : m_varied) // The values may refer to buffers that the next call overwrites.
            if (ValuePtr& gradient = gradients[m_operands[operand]])
                gradient = gradient->DeepClone();
        return gradients;
    }

    // A step may leave the function's domain. The result is then empty, and the step is not used.
    Numbers OutputsWith(size_t operand, const Numbers& elements)
    {
        const CNTK::Value& original = *m_values[operand];
        const auto changed = std::make_shared<CNTK::Value>(
            TensorOf(elements, original.GetDataType(), original.Shape(), original.Device()), original.Mask());
        std::vector<ValuePtr> values = m_values;
        for (size_t i = 0; i < values.size(); ++i)
            values[i] = m_operands[i] == m_operands[operand] ? changed : values[i];
        try
        {
            return OutputsFor(values);
        }
        catch (const std::exception&)
        {
            return {};
        }
    }

    std::optional<Finding> Compare(size_t operand, const ValuePtr& given)
    {
        const std::string name = fmt::format("input {}, {},", operand, Describe(m_operands[operand]));
        Numbers elements = ElementsOf(*m_values[operand]->Data());
        const Numbers gradient = given ? ElementsOf(*given->Data()) : Numbers(elements.size());
        if (gradient.size() != elements.size())
            return Found(Verdict::Failed, "Backward gives {} a gradient of {} elements, but it needs {}", name,
                         gradient.size(), elements.size());
        const std::vector<size_t> chosen = ElementsToTry(elements, gradient, m_values[operand]->Mask(), m_options);
        const bool isFloat = m_hasFloatOutput || m_values[operand]->GetDataType() == DataType::Float;

        Claim claim{0, 0, 0, m_options.tolerance != 0 ? m_options.tolerance : isFloat ? 2e-3 : 1e-5};
        for (const size_t i : chosen)
        {
            claim.largestGradient =
                std::max(claim.largestGradient, std::isfinite(gradient[i]) ? std::abs(gradient[i]) : 0);
            claim.operandSize += std::abs(elements[i]) / static_cast<double>(chosen.size());
        }
        claim.operandSize = claim.operandSize == 0 ? 1 : claim.operandSize;
        m_elements += elements.size();
        m_work = 0;
        const auto deadline =
            std::chrono::steady_clock::now() + std::chrono::duration<double>(LongestGradientCheck) / m_varied.size();

        for (const size_t i : chosen)
        {
            const double original = elements[i];
            const auto outputsAt = [&](double element) {
                elements[i] = element;
                return OutputsWith(operand, elements);
            };
            claim.gradient = gradient[i];
            const Judgement judgement = Judge({outputsAt, m_weights, original, isFloat, m_centre}, claim);
            elements[i] = original;
            if (judgement.kind == Judgement::Kind::Differs)
                return Found(Verdict::Failed,
                             "element {} of {} is {:.6g}, and finite differences give it the gradient {:.6g}, but "
                             "Backward {}. Backward must multiply the outputs' gradients by the derivative of Forward",
                             i, name, original, judgement.slope,
                             given ? fmt::format("gives {:.6g}", gradient[i]) : "leaves that input's gradient null");
            ++m_tried;
            m_agreeing += judgement.kind == Judgement::Kind::Agrees ? 1 : 0;
            if (m_work > MostWork / m_varied.size() || std::chrono::steady_clock::now() > deadline)
                break;
        }
        return std::nullopt;
    }

    CNTK::Function& m_function;
    std::vector<Variable> m_operands;
    std::vector<ValuePtr> m_values;
    CNTK::GradientVettingOptions m_options;
    DeviceDescriptor m_device;
    std::vector<Variable> m_outputs; // Those that need a gradient.
    std::vector<size_t> m_varied;    // The operands whose gradients are compared.
    Numbers m_weights;
    Numbers m_centre;
    bool m_hasFloatOutput = false;
    size_t m_work = 0;
    size_t m_elements = 0;
    size_t m_tried = 0;
    size_t m_agreeing = 0;
};
} // namespace

Finding CheckGradient(CNTK::Function& function, const std::vector<ValuePtr>& values,
                      const CNTK::GradientVettingOptions& options, const DeviceDescriptor& device)
{
    return Guarded([&] { return GradientCheck(function, values, options, device).Run(); });
}
} // namespace lockstep::vetting

CNTK::Finding CNTK::VetGradient(const FunctionPtr& function, const std::unordered_map<Variable, ValuePtr>& arguments,
                                const GradientVettingOptions& options, const DeviceDescriptor& device)
{
    using namespace lockstep;
    if (!function || options.elements == 0 || !(options.tolerance >= 0))
        ThrowInvalidArgument(
            "VetGradient needs a function, at least one element, and a tolerance that is not negative");
    const FunctionPtr graph = AsComposite(function);
    const std::vector<Variable> leaves = graph->Inputs();
    std::vector<ValuePtr> values;
    for (const Variable& leaf : leaves)
    {
        const bool isStored = leaf.IsParameter() || leaf.IsConstant();
        if (!isStored && (!arguments.contains(leaf) || !arguments.at(leaf)))
            ThrowInvalidArgument("VetGradient: no value was given for {}", Describe(leaf));
        values.push_back(isStored ? std::make_shared<Value>(leaf.GetValue()->DeepClone()) : arguments.at(leaf));
    }
    Finding finding = vetting::CheckGradient(*graph, values, options, device);
    for (size_t i = 0; i < leaves.size(); ++i)
        if (leaves[i].IsParameter())
            Parameter(leaves[i]).SetValue(values[i]->Data());
        else if (leaves[i].IsConstant() && !leaves[i].GetValue()->IsReadOnly())
            Constant(leaves[i]).SetValue(values[i]->Data());
    return finding;
}
