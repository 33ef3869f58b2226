#include "Execution/Lowering/LayoutBuilder.h"

#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// The compiler gathers split rows where they become a static axis, and takes a rank's share where they come back.
ir::Expr ThroughStaticAxis(ir::Expr x, size_t rows, size_t layout)
{
    const ir::Type& type = x.GetType();
    return Regrouped(Regrouped(x, {type.element, {rows, type.RowSize()}}), {type.element, type.dims, layout});
}
} // namespace

size_t LayoutBuilder::ArgumentLayout(const std::vector<Axis>& axes, size_t fixedRows)
{
    std::vector<Executable::Layout>& layouts = m_executable.layouts;
    for (size_t i = 0; i < layouts.size(); ++i)
        if (layouts[i].origin == LayoutOrigin::Arguments && layouts[i].axes == axes &&
            layouts[i].fixedRows == fixedRows)
            return i;
    layouts.push_back({LayoutOrigin::Arguments, Describe(axes.front()), axes, fixedRows});
    return layouts.size() - 1;
}

size_t LayoutBuilder::Of(const std::vector<Axis>& axes)
{
    return axes.empty() ? ir::NoLayout : ArgumentLayout(axes, m_sizes.RowsAlong(axes));
}

size_t LayoutBuilder::Batch(size_t rows)
{
    return ArgumentLayout({Axis::DefaultBatchAxis()}, rows);
}

size_t LayoutBuilder::BatchOf(size_t layout)
{
    while (m_executable.layouts.at(layout).origin != LayoutOrigin::Arguments)
        layout = m_executable.layouts[layout].source;
    return IsSequence(layout) ? Of({m_executable.layouts[layout].axes.back()}) : layout;
}

bool LayoutBuilder::IsSequence(size_t layout) const
{
    return layout != ir::NoLayout && m_executable.layouts.at(layout).axes.size() == 2;
}

size_t LayoutBuilder::Derived(LayoutOrigin origin, ir::Expr data, const std::vector<Axis>& axes, size_t limit)
{
    std::vector<Executable::Layout>& layouts = m_executable.layouts;
    const auto [known, isNew] = m_derived.try_emplace({origin, data.id, axes.size(), limit}, layouts.size());
    if (!isNew)
        return known->second;
    const ir::Type& type = data.GetType();
    layouts.push_back({origin, m_operator, axes, 0, type.layout, limit, type.element});
    const ir::External call{known->second, ir::External::Role::Lengths, 0};
    m_layoutCalls.push_back(data.graph->Add({call, {Converted(data, DataType::Double).id}, {}}).id);
    return known->second;
}

ir::Expr LayoutBuilder::OnEveryRank(ir::Expr x)
{
    const size_t own = x.GetType().layout;
    if (!m_executable.IsSplit(own))
        return x;
    const size_t rows = Rows(own);
    const size_t batch = BatchOf(own);
    const size_t sequences = Rows(batch);
    size_t whole = Batch(sequences);
    if (IsSequence(own))
    {
        const ir::Expr lengths = TableOf(*x.graph, batch, {ir::RowTable::Kind::Length, own});
        const std::vector<Axis> axes = m_executable.layouts[own].axes; // A copy, since Derived adds a layout.
        whole = Derived(LayoutOrigin::Lengths, ThroughStaticAxis(lengths, sequences, whole), axes, rows);
    }
    return ThroughStaticAxis(x, rows, whole);
}

ir::Expr LayoutBuilder::OwnShare(ir::Expr x, size_t layout)
{
    return m_executable.IsSplit(layout) ? ThroughStaticAxis(x, Rows(layout), layout) : x;
}

size_t LayoutBuilder::ForState()
{
    m_executable.layouts.push_back({LayoutOrigin::State, m_operator});
    return m_executable.layouts.size() - 1;
}

size_t LayoutBuilder::ForNonzeros()
{
    m_executable.layouts.push_back({LayoutOrigin::Nonzeros, m_operator});
    return m_executable.layouts.size() - 1;
}

size_t LayoutBuilder::Rows(size_t layout)
{
    const size_t fixedRows = m_executable.layouts.at(layout).fixedRows;
    return fixedRows != 0 ? fixedRows : QuerySize({layout, &SequenceLayout::Rows});
}

size_t LayoutBuilder::Steps(size_t layout)
{
    return QuerySize({layout, &SequenceLayout::Steps});
}

size_t LayoutBuilder::QuerySize(const Executable::SizeQuery& query)
{
    std::vector<Executable::SizeQuery>& asked = m_executable.sizeQueries;
    const auto index = static_cast<size_t>(std::ranges::find(asked, query) - asked.begin());
    if (index == asked.size())
        asked.push_back(query);
    if (index == m_sizes.queriedSizes.size())
        throw SizeIsUnknown();
    return m_sizes.queriedSizes[index];
}

ir::Expr LayoutBuilder::Along(ir::Expr x, size_t layout)
{
    const ir::Type& type = x.GetType();
    if (!type.HasRows() || type.layout == layout)
        return x;
    if (m_executable.IsSplit(type.layout) != m_executable.IsSplit(layout))
        ThrowInvalidArgument("{}: a batch from ToBatch must have as many samples as all ranks have together: give its "
                             "operand that size, or set perRankStatistics",
                             m_operator);
    if (!IsSequence(type.layout) && IsSequence(layout))
        return AtEveryStep(x, layout);
    const size_t ownRows = m_executable.layouts.at(type.layout).fixedRows;
    const size_t otherRows = m_executable.layouts.at(layout).fixedRows;
    if (ownRows != 0 && otherRows != 0 && ownRows != otherRows)
        ThrowInvalidArgument("{}: one has a batch of {} and another of {}", m_operator, otherRows, ownRows);
    m_executable.equalLengths.try_emplace({type.layout, layout}, m_operator);
    return Regrouped(x, {type.element, type.dims, layout});
}
} // namespace lockstep
