// Drawing a model in Graphviz's DOT language.
#include "Tools/Inspect.h"

#include <fmt/format.h>

using namespace CNTK;

namespace lockstep::tools
{
namespace
{
// Escapes quotes, backslashes and ampersands, which are special in a label. Long text is cut, because Graphviz limits
// the length.
std::string Escaped(std::string_view text)
{
    constexpr size_t longest = 200;
    std::string escaped;
    for (const char letter : text)
    {
        const bool continuesALetter = (letter & 0xc0) == 0x80;
        if (escaped.size() >= longest && !continuesALetter)
            return escaped + "...";
        if (letter == '"' || letter == '\\')
            escaped += '\\';
        escaped += letter == '&' ? "&amp;" : std::string(1, letter);
    }
    return escaped;
}

std::string ShapeOf(const Variable& variable)
{
    return Printable(variable.Shape().AsString());
}

// Nodes are identified by numbers, so text from the model file appears only inside escaped labels.
class GraphvizWriter
{
public:
    std::string Draw(const FunctionPtr& model) &&
    {
        for (const Variable& leaf : model->Inputs())
        {
            const char* colour = leaf.IsParameter() ? "lightyellow" : leaf.IsConstant() ? "gray92" : "lightblue";
            m_nodes[leaf] = AddNode(Label(leaf), ShapeOf(leaf), fmt::format("style=filled, fillcolor={}", colour));
        }
        const std::vector<FunctionPtr> layers = LayersOf(model);
        for (const FunctionPtr& layer : layers)
        {
            const size_t node = AddNode(Printable(layer->OpName()), Printable(layer->Name()),
                                        layer->IsBlock() ? "shape=box3d" : "shape=box");
            for (const Variable& output : layer->Outputs())
                m_nodes[output] = node;
        }
        for (const FunctionPtr& layer : layers) // In a recurrence, an operand may come after its layer.
            for (const Variable& operand : layer->Inputs())
                AddEdge(operand, m_nodes.at(layer->Outputs().front()), operand.IsOutput() ? ShapeOf(operand) : "");
        for (const Variable& output : model->Outputs())
            AddEdge(output, AddNode(Label(output), ShapeOf(output), "style=filled, fillcolor=palegreen"), "");
        return "digraph model {\n  node [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n" + m_text +
               "}\n";
    }

private:
    size_t AddNode(std::string_view title, std::string_view detail, std::string_view style)
    {
        m_text += fmt::format("  n{} [label=\"{}{}{}\", {}];\n", m_count, Escaped(title), detail.empty() ? "" : "\\n",
                              Escaped(detail), style);
        return m_count++;
    }

    void AddEdge(const Variable& from, size_t to, std::string_view label)
    {
        m_text += fmt::format("  n{} -> n{} [label=\"{}\"];\n", m_nodes.at(from), to, Escaped(label));
    }

    std::string m_text;
    size_t m_count = 0;
    std::unordered_map<Variable, size_t> m_nodes;
};
} // namespace

std::string ToGraphviz(const FunctionPtr& model)
{
    return GraphvizWriter().Draw(model);
}
} // namespace lockstep::tools
