// Decides, while a graph is lowered, which layouts its plan has and how they must fit each other.
#pragma once

#include "Graph/Executable.h"
#include "IR/Sequences.h"

namespace lockstep
{
class LayoutBuilder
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

    /// The layout with a row for each sequence of `layout`.
    size_t BatchOf(size_t layout);
    bool IsSequence(size_t layout) const;

    /// A layout of the data's making: `origin` says how. No sequence may be longer than `limit`.
    size_t Derived(Executable::Layout::Origin origin, ir::Expr data, const std::vector<Axis>& axes, size_t limit);

    /// A layout that holds a delay's state. See Executable::Carry.
    size_t ForState();

    size_t ForNonzeros();

    /// These tie the plan to one value, so that each new one needs a plan of its own.
    size_t Rows(size_t layout);
    size_t Steps(size_t layout);

    /// `x` in `layout`. It must have the same lengths, or no sequence axis.
    ir::Expr Along(ir::Expr x, size_t layout);

    /// The calls that make the derived layouts. They must be among the plan's outputs.
    const std::vector<ir::NodeId>& Makers() const { return m_makers; }

private:
    size_t Fed(const std::vector<Axis>& axes, size_t fixedRows);
    size_t Ask(const Executable::Question& question);

    Executable& m_executable;
    const Sizes& m_sizes;
    std::string m_operator;
    std::map<std::tuple<Executable::Layout::Origin, ir::NodeId, size_t, size_t>, size_t> m_derived;
    std::vector<ir::NodeId> m_makers;
};
} // namespace lockstep
