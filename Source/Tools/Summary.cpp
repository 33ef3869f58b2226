#include "Tools/Inspect.h"
#include "Tools/Table.h"

#include <fmt/ranges.h>

using namespace CNTK;

namespace lockstep::tools
{
namespace
{
std::vector<Row> Described(const std::vector<Variable>& variables)
{
    std::vector<Row> rows;
    for (const Variable& variable : variables)
    {
        std::vector<std::string> notes;
        for (const Axis& axis : variable.DynamicAxes())
            if (axis.IsDynamicAxis())
                notes.emplace_back(axis.IsBatchAxis() ? "batch" : "sequence");
        if (variable.IsSparse())
            notes.emplace_back("sparse");
        if (variable.IsPlaceholder())
            notes.emplace_back("placeholder");
        rows.push_back({Label(variable), Printable(variable.Shape().AsString()), DataTypeName(variable.GetDataType()),
                        fmt::to_string(fmt::join(notes, ", "))});
    }
    return rows;
}

std::vector<Row> Layers(const FunctionPtr& model)
{
    std::vector<Row> rows{{"name", "operator", "output", "parameters"}};
    std::unordered_set<Variable> counted;
    for (const FunctionPtr& layer : LayersOf(model))
    {
        size_t own = 0;
        bool shares = false;
        for (const Parameter& parameter : layer->Parameters())
        {
            if (counted.insert(parameter).second)
                own += parameter.Shape().TotalSize();
            else
                shares = true;
        }
        std::vector<std::string> shapes;
        for (const Variable& output : layer->Outputs())
            shapes.push_back(Printable(output.Shape().AsString()));
        const std::string count = own == 0 ? "" : fmt::format("{}{}", own, shares ? " + " : "");
        rows.push_back({Label(*layer), Printable(layer->OpName()), fmt::to_string(fmt::join(shapes, " ")),
                        count + (shares ? "shared" : "")});
    }
    return rows;
}

std::string Total(std::string_view kind, const auto& tensors)
{
    size_t elements = 0;
    for (const Variable& tensor : tensors)
        elements += tensor.Shape().TotalSize();
    return fmt::format("{}: {} in {} tensor{}\n", kind, elements, tensors.size(), tensors.size() == 1 ? "" : "s");
}
} // namespace

std::string Summary(const FunctionPtr& model)
{
    return Table("Inputs", Described(model->Arguments())) + Table("Outputs", Described(model->Outputs())) +
           Table("Layers", Layers(model)) + Total("Parameters", model->Parameters()) +
           Total("Constants", model->Constants());
}
} // namespace lockstep::tools
