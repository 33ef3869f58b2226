// Decides, while a graph is lowered, which layouts its plan has and how they must fit each other.
#pragma once

#include "Execution/Executable.h"
#include "Graph/LayoutContext.h"

namespace lockstep
{
class LayoutBuilder final : public LayoutContext
{
public:
    /// Thrown to stop lowering at a size query without a result. The part that has been lowered becomes a probe.
    struct SizeIsUnknown
    {
    };

    LayoutBuilder(Executable& executable, const Sizes& sizes) : m_executable(executable), m_sizes(sizes) {}

    /// Names the operator that is being lowered, for error messages.
    void SetOperator(std::string name) { m_operator = std::move(name); }

    /// Returns the layout of the inputs with these dynamic axes.
    size_t Of(const std::vector<Axis>& axes);

    /// Returns the layout of a batch with a fixed number of rows.
    size_t Batch(size_t rows);

    size_t BatchOf(size_t layout) override;
    bool IsSequence(size_t layout) const override;
    size_t Derived(LayoutOrigin origin, ir::Expr data, const std::vector<Axis>& axes, size_t limit) override;
    size_t Steps(size_t layout) override;
    ir::Expr Along(ir::Expr x, size_t layout) override;

    /// If the rows of `x` are split among ranks, gathers them in a layout that has the whole minibatch on every rank.
    ir::Expr OnEveryRank(ir::Expr x);

    /// The reverse of OnEveryRank: takes this rank's rows of `x`, if `layout` is split.
    ir::Expr OwnShare(ir::Expr x, size_t layout);

    /// A layout that holds a delay's state. See Executable::Carry.
    size_t ForState();

    /// A layout with one row for each nonzero element of a sparse argument.
    size_t ForNonzeros();

    /// The number of rows. Asking ties the plan to that number, so another number needs a new plan.
    size_t Rows(size_t layout);

    /// The calls that compute the derived layouts. They must be outputs of the plan, or they would be dropped as
    /// unused.
    const std::vector<ir::NodeId>& LayoutCalls() const { return m_layoutCalls; }

private:
    size_t ArgumentLayout(const std::vector<Axis>& axes, size_t fixedRows);
    size_t QuerySize(const Executable::SizeQuery& query);

    Executable& m_executable;
    const Sizes& m_sizes;
    std::string m_operator;
    std::map<std::tuple<LayoutOrigin, ir::NodeId, size_t, size_t>, size_t> m_derived;
    std::vector<ir::NodeId> m_layoutCalls;
};
} // namespace lockstep
