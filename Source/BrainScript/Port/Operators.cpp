// Prints a function of the graph as the call of the public API that makes it.
#include "BrainScript/Port/Terms.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
using Attribute = cntk::DictionaryValue;

// Call patterns by Function::OpName, for operators that are not elementwise primitives. In a pattern, $0 is the first
// operand, $* is all operands, and $key is an attribute. A pattern without brackets takes just the operands. The node's
// name may be appended as a last argument, unless the pattern starts with a minus sign.
const std::map<std::string, std::string>& Patterns()
{
    static const std::map<std::string, std::string> patterns = [] {
        std::map<std::string, std::string> all{
            {"CosDistance", "CosineDistance"},
            {"CosDistanceWithNegativeSamples", "Internal::CosineDistanceWithNegativeSamples"},
            {"NDCG", "NDCGAt1"},
            {"ReconcileDynamicAxis", "ReconcileDynamicAxes"},
            {"Where", "Sequence::Where"},
            {"PackedIndex", "Internal::PackedIndex"},
            {"GatherPacked", "Internal::GatherPacked"},
            {"ScatterPacked", "Internal::ScatterPacked"},
            {"Not", "ElementNot"},
            {"And", "ElementAnd"},
            {"Or", "ElementOr"},
            {"Xor", "ElementXor"},
            {"GatherOp", "GatherOp($0, $1, $axis)"},
            {"SumAll", "ReduceSum($0, Axis::AllAxes())"},
            {"ConstantOp", "ConstantLike($0, $fillValue)"},
            {"Splice", "Splice({$*}, $axis)"},
            {"Sum", "Sum({$*})"},
            {"Mean", "Mean({$*})"},
            {"PastValue", "PastValue($0, $1, $offset)"},
            {"FutureValue", "FutureValue($0, $1, $offset)"},
            {"OneHotOp", "OneHotOp($0, $numClass, $oneHotOutputSparse, $onehotAxis)"},
            {"OptimizedRNNStack", "OptimizedRNNStack($0, $1, $hiddenSize, $numLayers, $bidirectional, $recurrentOp)"},
            {"BatchNormalization", "-BatchNormalization($*, $spatial, $normalizationTimeConstant, $blendTimeConstant, "
                                   "$epsilon, true, $disableRegularization)"},
            {"ROIPooling", "ROIPooling($0, $1, $poolingType, $roiOutputShape, $spatialScale)"},
            {"Unpooling", "Unpooling($0, $1, $poolingType, $unpoolingWindowShape, $strides, $autoPadding)"},
            {"RandomSample", "-RandomSample($0, $numSamples, $allowDuplicates)"},
            {"RandomSampleInclusionFrequency", "-RandomSampleInclusionFrequency($0, $numSamples, $allowDuplicates)"},
            {"ForwardBackward", "ForwardBackward($0, $1, $BlankTokenId, $DelayConstraint)"},
            {"EditDistanceError", "EditDistanceError($0, $1, $SubstitutionPenalty, $DeletionPenalty, "
                                  "$InsertionPenalty, $SquashInputs, $TokensToIgnore)"},
        };
        std::istringstream same("Ceil ElementDivide ElementMax ElementMin Hardmax LabelsToGraph LambdaRank "
                                "PerDimMeanVarianceNormalize Sigmoid Softplus Softsign BinaryCrossEntropy "
                                "Sequence::IsFirst Sequence::IsLast Sequence::BroadcastAs Sequence::Gather "
                                "Sequence::Scatter ClassBasedCrossEntropyWithSoftmax Square");
        for (std::string name; same >> name;)
            all[name] = name;
        return all;
    }();
    return patterns;
}

bool HasExplicitPadding(const cntk::Dictionary& attributes)
{
    const auto isPadded = [&](const wchar_t* key) {
        return std::ranges::any_of(attributes[key].Value<cntk::NDShape>().Dimensions(),
                                   [](size_t n) { return n != 0; });
    };
    return isPadded(L"lowerPad") || isPadded(L"upperPad");
}

std::string ReductionPattern(const cntk::Dictionary& attributes)
{
    const std::string reduction = Narrow(attributes[L"reductionOpName"].Value<std::wstring>());
    if (attributes.Contains(L"axis"))
    {
        const auto& axis = attributes[L"axis"].Value<cntk::Axis>();
        if (attributes.GetOrElse(L"reductionKeepDimensions", axis.IsStaticAxis()) == axis.IsStaticAxis())
            return (reduction.starts_with("Arg") ? "" : "Reduce") + reduction + "($0, $axis)";
    }
    return fmt::format("Internal::ReduceElements($0, $reductionOpName, {}, $reductionKeepDimensions)",
                       attributes.Contains(L"axis") ? "$axis" : "std::vector<Axis>$axisVec");
}

std::string WindowPattern(const std::string& op, const cntk::Dictionary& attributes)
{
    const std::string padding =
        HasExplicitPadding(attributes) ? "std::vector<size_t>$lowerPad, std::vector<size_t>$upperPad" : "$autoPadding";
    if (op == "Pooling")
        return "Pooling($0, $poolingType, $poolingWindowShape, $strides, " + padding + ", $ceilOutDim, $includePad)";
    const bool isPlain = !attributes[L"transpose"].Value<bool>() && attributes.GetOrElse(L"groups", size_t{1}) == 1;
    if (isPlain && !HasExplicitPadding(attributes))
        return "-Convolution($0, $1, $strides, $sharing, $autoPadding, $dilation)";
    return "Internal::Convolution($0, $1, $strides, $sharing, " + padding +
           ", $dilation, $transpose, $outputShape, $groups, 0)";
}

std::string TimesPattern(const cntk::Dictionary& attributes)
{
    // The shapes of the parameters are written out, so nothing is left to infer.
    if (attributes.GetOrElse(L"inferInputRankToMap", -1) == cntk::TimesReduceSequenceAxisWithoutInferredInputRank)
        return "Times($0, $1, $outputRank, TimesReduceSequenceAxisWithoutInferredInputRank)";
    return attributes[L"outputRank"] == size_t{1} ? "Times" : "Times($0, $1, $outputRank)";
}

// No attribute gives the axis of a CrossEntropyWithSoftmax or ClassificationError block, so this looks at the body.
bool ClassifiesAlongFirstAxis(const cntk::FunctionPtr& block)
{
    return block->BlockRoot()->RootFunction()->Inputs().back().Owner() &&
           block->BlockRoot()->RootFunction()->Inputs().back().Owner()->OpName() == L"TransposeTimes";
}

// A Sequence::Slice block does not keep its indices, so they are taken from the call in the config.
std::string StepsPattern(const Node* node)
{
    std::vector<double> indices;
    for (const char* name : {"beginIndex", "endIndex"})
        if (node != nullptr && node->frame->arguments.contains(name))
            if (const double* index = std::get_if<double>(&node->frame->arguments.at(name)->value))
                indices.push_back(*index);
    if (indices == std::vector{0.0, 1.0} || indices == std::vector{-1.0, 0.0})
        return indices[0] == 0 ? "Sequence::First" : "Sequence::Last";
    return indices.size() == 2 ? fmt::format("Sequence::Slice($0, {})", fmt::join(indices, ", ")) : "";
}

// Returns an empty pattern if there is none. The body of a block is then written out.
std::string PatternOf(const cntk::FunctionPtr& function, const std::string& op, double dropoutRate)
{
    const cntk::Dictionary& attributes = function->Attributes();
    const size_t operands = function->Inputs().size();
    if (attributes.Contains(L"multiLabel"))
        return "MultiLabelCrossEntropyWithSoftmax";
    if (op == "CrossEntropyWithSoftmax" || op == "ClassificationError" || op == "SquaredError")
    {
        if (function->IsBlock())
            return op == "SquaredError" || ClassifiesAlongFirstAxis(function) ? op : "";
        if (operands == 3)
            return fmt::format("ClassificationError($0, $1, {})", ElementsOf(*function->Inputs()[2].GetValue())[0]);
        return "ReduceSum(" + op + "($0, $1), Axis::AllAxes())";
    }
    if (attributes.Contains(L"requiresEqualLengths"))
        return "ReconcileEqualLengths";
    if (Patterns().contains(op))
        return Patterns().at(op);
    if (op == "Softmax" || op == "LogSoftmax")
        return attributes.Contains(L"axis") ? op + "($0, $axis)" : op;
    if (function->IsBlock())
        return "";
    if (ElementwiseFunctions().contains(op))
        return ElementwiseFunctions().at(op);
    if (op == "TransposeTimes" || (op == "Crop" && attributes.Size() == 0))
        return op;
    if (op == "Crop")
    {
        const auto& offsets = attributes[L"offset"].Value<std::vector<Attribute>>();
        return fmt::format("Crop($0, $1, {}, {})", offsets[0].Value<size_t>(), offsets[1].Value<size_t>());
    }
    if (op == "Logistic")
        return operands == 3 ? "WeightedBinaryCrossEntropy"
                             : "WeightedBinaryCrossEntropy($0, $1, Constant::Scalar(Precision, 1))";
    if (op == "Dropout")
        return fmt::format("-Dropout($0, {})", NumberText(dropoutRate));
    if (op == "Times")
        return TimesPattern(attributes);
    if (op == "ReduceElements")
        return ReductionPattern(attributes);
    if (op == "Convolution" || op == "Pooling")
        return WindowPattern(op, attributes);
    if (op == "Reshape")
        return "Reshape($0, $shape)";
    if (op == "TransposeAxes")
        return attributes.Contains(L"axisVec") ? "Transpose($0, $axisVec)" : "TransposeAxes($0, $axis1, $axis2)";
    if (op == "Slice" && attributes.Contains(L"axisVec"))
        return "Slice($0, $axisVec, $beginIndexVec, $endIndexVec, $sliceStridesVec)";
    if (op == "Slice")
        return attributes.GetOrElse(L"sliceStrides", 1) == 1
                   ? "Slice($0, {$axis}, {$beginIndex}, {$endIndex})"
                   : "Slice($0, {$axis}, {$beginIndex}, {$endIndex}, {$sliceStrides})";
    return "";
}

Code AttributeCode(const Attribute& value, const std::string& key)
{
    switch (value.ValueType())
    {
    case Attribute::Type::Bool: return FlagValue(value.Value<bool>(), key);
    case Attribute::Type::Int: return IntValue(value.Value<int>(), key);
    case Attribute::Type::Float: return NumberValue(Unrounded(value.Value<float>()), key);
    case Attribute::Type::Double: return NumberValue(value.Value<double>(), key);
    case Attribute::Type::String: return QuotedWide(Narrow(value.Value<std::wstring>()));
    case Attribute::Type::Axis: return AxisText(value.Value<cntk::Axis>());
    case Attribute::Type::NDShape:
        if (key.ends_with("Pad"))
            return ShapeValue(value.Value<cntk::NDShape>(), key).text;
        return ShapeValue(value.Value<cntk::NDShape>(), key);
    case Attribute::Type::SizeT:
        if (key == "poolingType")
            return value.Value<size_t>() == 0 ? "PoolingType::Max" : "PoolingType::Average";
        return SizeValue(value.Value<size_t>(), key);
    default: break;
    }
    std::vector<Code> items;
    for (const Attribute& item : value.Value<std::vector<Attribute>>())
        items.push_back(AttributeCode(item, key));
    return "{" + Joined(items) + "}";
}

Code Expanded(std::string_view pattern, const cntk::FunctionPtr& function, const std::vector<cntk::Variable>& operands,
              const std::function<Code(const cntk::Variable&)>& operand)
{
    Code code;
    for (size_t mark = pattern.find('$'); mark != std::string_view::npos; mark = pattern.find('$'))
    {
        const size_t end = pattern.find_first_of(",)}", mark);
        const std::string key(pattern.substr(mark + 1, end - mark - 1));
        code += std::string(pattern.substr(0, mark));
        pattern.remove_prefix(end);
        std::vector<Code> items;
        if (key == "*")
            std::ranges::transform(operands, std::back_inserter(items), operand);
        else if (std::isdigit(key[0]) != 0)
            items = {operand(operands.at(std::stoul(key)))};
        else if (key == "shape")
            items = {ShapeValue(function->Output().Shape(), key)};
        else
            items = {AttributeCode(function->Attributes()[Wide(key)], key)};
        code += Joined(items);
    }
    return code + std::string(pattern);
}
} // namespace

std::optional<Term> OperatorTerm(const cntk::FunctionPtr& function, const Node* node, double dropoutRate,
                                 const std::function<Code(const cntk::Variable&)>& operand)
{
    const std::string op = Narrow(function->OpName());
    std::string pattern = op == "Sequence::Slice" ? StepsPattern(node) : PatternOf(function, op, dropoutRate);
    if (pattern.empty() && function->IsBlock())
        return std::nullopt;
    if (pattern.empty())
        RefuseNode(node, fmt::format("there is no rule for its operator {}", op));

    std::vector<cntk::Variable> operands = function->Inputs();
    if (function->IsBlock())
        operands.erase(operands.begin(), operands.end() - std::ssize(function->BlockArgumentsMapping()));
    if (op == "Where" && function->Attributes().Contains(L"newSequenceAxisLengthScalingFactor"))
        pattern = "Internal::Where($0, {$newSequenceAxisLengthScalingFactor, $newSequenceAxisLengthAdditiveFactor})";

    Term term;
    term.takesLabel = !pattern.starts_with('-');
    pattern.erase(0, term.takesLabel ? 0 : 1);
    if (op == "Dropout")
        term.activation = fmt::format("Dropout({})", NumberText(dropoutRate));
    if (pattern.find('(') == std::string::npos)
    {
        if (operands.size() == 1)
            term.activation = pattern;
        pattern += "($*)";
    }
    term.code = Expanded(pattern, function, operands, operand);
    if (op == "Plus" || op == "Minus")
        term.infix = operand(operands[0]) + (op == "Plus" ? " + " : " - ") + operand(operands[1]);
    term.hint = op;
    term.hint[0] = static_cast<char>(std::tolower(op[0]));
    term.isInputIndependent = op != "Dropout" && !op.starts_with("Random");
    return term;
}
} // namespace lockstep::brainscript::port
