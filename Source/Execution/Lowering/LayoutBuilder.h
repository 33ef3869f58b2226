// Decides, while a graph is lowered, which layouts its plan has and how they must fit each other.
#pragma once

#include "Execution/Executable.h"
#include "Graph/LayoutContext.h"

namespace lockstep
{
class LayoutBuilder final : public LayoutContext
{
public:
    /// Ends the lowering. What has been lowered so far can answer the last of the executable's questions.
    struct SizeIsUnknown
    {
    };

    LayoutBuilder(Executable& executable, const Sizes& sizes) : m_executable(executable), m_sizes(sizes) {}

    /// Names the operator that is being lowered, for errors.
    void SetOperator(std::string name) { m_operator = std::move(name); }

    /// That of the inputs with these axes.
    size_t Of(const std::vector<Axis>& axes);
    size_t Batch(size_t rows);

    size_t BatchOf(size_t layout) override;
    bool IsSequence(size_t layout) const override;
    size_t Derived(LayoutOrigin origin, ir::Expr data, const std::vector<Axis>& axes, size_t limit) override;
    size_t Steps(size_t layout) override;
    ir::Expr Along(ir::Expr x, size_t layout) override;

    /// A layout that holds a delay's state. See Executable::Carry.
    size_t ForState();

    size_t ForNonzeros();

    /// The number of rows. Asking ties the plan to that number, so another number needs a new plan.
    size_t Rows(size_t layout);

    /// The calls that make the derived layouts. They must be among the plan's outputs.
    const std::vector<ir::NodeId>& Makers() const { return m_makers; }

private:
    size_t Fed(const std::vector<Axis>& axes, size_t fixedRows);
    size_t Ask(const Executable::Question& question);

    Executable& m_executable;
    const Sizes& m_sizes;
    std::string m_operator;
    std::map<std::tuple<LayoutOrigin, ir::NodeId, size_t, size_t>, size_t> m_derived;
    std::vector<ir::NodeId> m_makers;
};
} // namespace lockstep
