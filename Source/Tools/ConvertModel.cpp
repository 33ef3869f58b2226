#include "Tools/ConvertModel.h"

#include "Lockstep/Operators.h"
#include "Tools/Inspect.h"
#include "Tools/Table.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

using namespace CNTK;
using boost::locale::conv::utf_to_utf;

namespace lockstep::tools
{
namespace
{
using Variables = std::vector<Variable>;

bool IsCriterion(const FunctionPtr& function)
{
    static const std::set<std::wstring> names{
        L"BinaryCrossEntropy", L"ClassificationError", L"EditDistanceError", L"CrossEntropyWithSoftmax",
        L"ForwardBackward",    L"LambdaRank",          L"Logistic",          L"NDCG",
        L"SquaredError"};
    return function && names.contains(function->OpName());
}

// A V1 file, or one that the `cntk` program has saved, lists its nodes by their roles.
std::set<std::wstring> NamesWithRole(const FunctionPtr& model, const wchar_t* role)
{
    const Dictionary roles = model->RootFunction()->GetCustomAttributes().GetOrElse(L"brainScript", Dictionary());
    std::set<std::wstring> names;
    for (const DictionaryValue& name : roles.GetOrElse(role, std::vector<DictionaryValue>()))
        names.insert(name.Value<std::wstring>());
    return names;
}

// The scores that the first criterion of the model compares with the labels.
Variables ScoresOfCriterion(const FunctionPtr& model)
{
    for (const FunctionPtr& layer : LayersOf(model))
        for (const Variable& operand : IsCriterion(layer) ? layer->Inputs() : Variables())
            if (operand.IsOutput() && operand.NeedsGradient() && !operand.DynamicAxes().empty())
                return {operand};
    return {};
}

// The outputs of a file of training are not all meant to be served. Those of any other file are what its author chose.
Variables OutputsForInference(const FunctionPtr& model, bool isCheckpoint)
{
    Variables outputs = model->Outputs();
    const std::set<std::wstring> tagged = NamesWithRole(model, L"output");
    const auto isTagged = [&](const Variable& output) { return tagged.contains(output.Name()); };
    if (std::ranges::any_of(outputs, isTagged))
    {
        std::erase_if(outputs, std::not_fn(isTagged));
        return outputs;
    }

    std::set<std::wstring> criteria = NamesWithRole(model, L"criterion");
    criteria.merge(NamesWithRole(model, L"evaluation"));
    std::unordered_set<Variable> ofTrainer; // A checkpoint has the loss and the metric, each also as a sum.
    for (const Variable& output : outputs)
        if (output.IsOutput() && (output.Name() == L"aggregateLoss" || output.Name() == L"aggregateEvalMetric"))
            ofTrainer.insert({output, output.Owner()->Inputs().front()});

    if (criteria.empty() && ofTrainer.empty() && !isCheckpoint)
        return outputs;

    // Such files also have inputs and statistics among their outputs.
    std::erase_if(outputs, [&](const Variable& output) {
        return !output.IsOutput() || output.DynamicAxes().empty() || IsCriterion(output.Owner()) ||
               criteria.contains(output.Name()) || ofTrainer.contains(output);
    });
    if (outputs.empty())
        outputs = ScoresOfCriterion(model);
    return outputs.empty() ? model->Outputs() : outputs;
}

// An output of the model wins over an inner node of the same name.
Variable NodeNamed(const FunctionPtr& model, const std::string& file, const std::string& name)
{
    const auto hasName = [wide = utf_to_utf<wchar_t>(name)](const auto& named) {
        return named.Name() == wide || named.Uid() == wide;
    };
    Variables found;
    std::ranges::copy_if(model->Outputs(), std::back_inserter(found), hasName);
    for (const FunctionPtr& layer : found.empty() ? LayersOf(model) : std::vector<FunctionPtr>())
        for (const Variable& output : layer->Outputs())
            if (hasName(output) || layer->Uid() == utf_to_utf<wchar_t>(name))
                found.push_back(output);
    if (found.empty())
        throw UsageError(fmt::format("{} has no node '{}': `lockstep inspect` lists its nodes", file, name));
    if (std::ranges::count(found, found.front()) == std::ssize(found))
        return found.front();
    Words uids;
    for (const Variable& variable : found)
        uids.push_back(Printable(variable.Uid()));
    throw UsageError(fmt::format("{} has several nodes '{}': choose among {}", file, name, fmt::join(uids, ", ")));
}

std::string PortTable(const char* title, const Variables& variables)
{
    std::vector<Row> rows;
    for (const Variable& variable : variables)
    {
        Words dimensions{"batch", "steps"};
        dimensions.resize(variable.DynamicAxes().size());
        for (size_t axis = variable.Shape().Rank(); axis-- > 0;)
            dimensions.push_back(variable.Shape().SubShape(axis, axis + 1).HasUnboundDimension()
                                     ? "free"
                                     : std::to_string(variable.Shape()[axis]));
        rows.push_back({Label(variable), fmt::format("[{}]", fmt::join(dimensions, ", "))});
    }
    return rows.empty() ? "" : Table(title, rows);
}

std::set<std::string> RepeatedLabels(Variables variables, const Variables& more)
{
    variables.insert(variables.end(), more.begin(), more.end());
    std::set<std::string> seen;
    std::set<std::string> repeated;
    for (const Variable& variable : variables)
        if (!seen.insert(Label(variable)).second)
            repeated.insert(Label(variable));
    return repeated;
}
} // namespace

bool IsOnnxName(const std::string& file)
{
    return boost::iends_with(file, ".onnx");
}

bool IsModelFile(const std::string& file)
try
{
    return std::filesystem::is_regular_file(file) && LoadModel(file, false);
}
catch (const std::exception&)
{
    return false;
}

void ConvertModel(const std::string& input, const std::string& output, const ModelConversion& conversion)
{
    if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored))
        throw UsageError(fmt::format("{} would replace the model that it is made from: choose another name", output));
    const FunctionPtr model = LoadModel(input, false);
    if (!IsOnnxName(output))
    {
        model->Save(utf_to_utf<wchar_t>(output));
        std::cout << "Wrote " << Printable(utf_to_utf<wchar_t>(output)) << '\n';
        return;
    }
    Variables outputs;
    for (const std::string& name : conversion.outputs)
        outputs.push_back(NodeNamed(model, input, name));
    if (outputs.empty())
        outputs = conversion.keepsAllOutputs ? model->Outputs()
                                             : OutputsForInference(model, std::filesystem::exists(input + ".ckp"));

    const FunctionPtr exported = outputs == model->Outputs() ? model : Combine(outputs, model->Name());
    exported->Save(utf_to_utf<wchar_t>(output), ModelFormat::ONNX, conversion.externalWeights);
    std::cout << PortTable("Inputs", exported->Arguments()) << PortTable("Outputs", outputs);
    if (const auto repeated = RepeatedLabels(exported->Arguments(), outputs); !repeated.empty())
        std::cout << fmt::format("ONNX needs distinct names, so these get _2, _3 and so on after their first use: {}\n",
                                 fmt::join(repeated, ", "));
    Words omitted;
    for (const Variable& other : conversion.outputs.empty() ? model->Outputs() : Variables())
        if (std::ranges::count(outputs, other) == 0)
            omitted.push_back(Label(other));
    if (!omitted.empty())
        std::cout << fmt::format("Left out, because they serve only to train or test: {}\n"
                                 "To choose otherwise, use --output NAME or --all-outputs.\n",
                                 fmt::join(omitted, ", "));
    else if (conversion.outputs.empty() && !conversion.keepsAllOutputs &&
             std::ranges::any_of(outputs, IsCriterion, &Variable::Owner))
        std::cout << "The outputs include a loss or a metric. To leave it out, name the others with --output NAME.\n";
    std::cout << "Wrote " << Printable(utf_to_utf<wchar_t>(output)) << '\n';
}
} // namespace lockstep::tools
