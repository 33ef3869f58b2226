#include "Graph/Executable.h"

#include "Compiler/Passes.h"
#include "Graph/PrimitiveFunction.h"

#include <algorithm>

namespace lockstep
{
namespace
{
using Source = Executable::Input::Source;

class Lowering
{
public:
    explicit Lowering(Executable& executable) : m_executable(executable) {}

    compiler::Program Run() &&
    {
        const Request& request = m_executable.request;
        std::vector<Variable> needed;
        for (const auto* list : {&request.sums, &request.outputs, &request.roots, &request.leaves})
            needed.insert(needed.end(), list->begin(), list->end());
        for (const Variable& variable : Dependencies(needed))
            m_values.emplace(variable, variable.IsOutput() ? LowerOutput(variable) : LowerLeaf(variable));

        for (const Variable& variable : request.sums)
            m_program.outputs.push_back(Converted(Total(variable), DataType::Double).id);
        for (const Variable& variable : request.outputs)
            m_program.outputs.push_back(m_values.at(variable).id);
        for (const Variable& variable : request.leaves)
            m_program.leaves.push_back(m_values.at(variable).id);
        for (const Variable& variable : request.roots)
        {
            m_program.roots.push_back(m_values.at(variable).id);
            m_program.seeds.push_back(AddInput(Source::RootGradient, variable, m_executable.TypeOf(variable)).id);
        }
        if (request.mode == Request::Mode::Training)
        {
            m_program.roots.push_back(Total(request.sums.front()).id);
            m_program.seeds.push_back(Number(m_values.at(request.sums.front()), 1).id);
        }
        m_program.inputCount = m_executable.inputs.size();
        return std::move(m_program);
    }

private:
    ir::Expr Total(const Variable& variable) const
    {
        return SumTo(m_values.at(variable), m_values.at(variable).GetType().Scalar());
    }

    ir::Expr AddInput(Source source, const Variable& variable, const ir::Type& type)
    {
        m_executable.inputs.push_back({source, variable, type});
        return m_program.graph.Add({ir::Input{m_executable.inputs.size() - 1}, {}, type});
    }

    ir::Expr LowerLeaf(const Variable& leaf)
    {
        ByteSize(leaf.GetDataType(), leaf.Shape()); // Throws unless the shape is fully known.
        if (!leaf.DynamicAxes().empty() && std::ranges::count(m_executable.layouts, leaf.DynamicAxes()) == 0)
            m_executable.layouts.push_back(leaf.DynamicAxes());
        return AddInput(leaf.IsInput() ? Source::Argument : Source::StoredValue, leaf, m_executable.TypeOf(leaf));
    }

    ir::Expr LowerOutput(const Variable& output)
    {
        const PrimitiveFunction& function = OwnerOf(output);
        const ir::Type type = m_executable.TypeOf(output);
        Lowered use{function.Use(), {}, type, m_executable.request.mode != Request::Mode::Inference, [&] {
                        return Positions(type.layout);
                    }};
        for (const Variable& operand : use.operands)
            use.inputs.push_back(Converted(m_values.at(operand), type.element));
        return Reshaped(function.GetOperator().lower(use), type.dims);
    }

    ir::Expr Positions(size_t layout)
    {
        if (!m_positions.contains(layout))
            m_positions.emplace(layout, AddInput(Source::Positions, {}, {DataType::Double, {}, layout}));
        return m_positions.at(layout);
    }

    Executable& m_executable;
    compiler::Program m_program;
    std::unordered_map<Variable, ir::Expr> m_values;
    std::map<size_t, ir::Expr> m_positions;
};
} // namespace

Executable::Executable(Request what, bool optimize) : request(std::move(what))
{
    plan = Compile(Lowering(*this).Run(),
                   {.optimize = optimize, .pauses = request.mode == Request::Mode::Backpropagation});
}

ir::Type Executable::TypeOf(const Variable& variable) const
{
    const auto layout = std::ranges::find(layouts, variable.DynamicAxes());
    return {variable.GetDataType(), DimsOf(variable.Shape()),
            layout == layouts.end() ? ir::NoLayout : static_cast<size_t>(layout - layouts.begin())};
}

bool Executable::IsRandom() const
{
    return std::ranges::count(inputs, Source::Positions, &Input::source) != 0;
}
} // namespace lockstep
