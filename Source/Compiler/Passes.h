// The passes from a program to a plan, in the order in which they run.
#pragma once

#include "Compiler/Plan.h"
#include "Compiler/Program.h"

namespace lockstep::compiler
{
struct Options
{
    /// Off, every node is a step with a buffer of its own, which is what tests compare with.
    bool optimize = true;

    /// Whether the caller stops after the forward steps, and may then run the others several times.
    bool pauses = false;
};

/// Runs all of the passes below.
Plan Compile(Program program, const Options& options);

/// Moves transposes past elementwise ops and splices until they cancel, so that images stay channels-last.
void ChooseLayouts(Program& program);

/// Adds the backward pass to the graph.
void Differentiate(Program& program);

/// Drops what only differentiation needed, and what nothing needs.
void Simplify(Program& program);

/// Takes slices of the operands of elementwise ops instead of their result, so that all that follows fuses with them.
void SliceOperands(Program& program);

/// Where a table's gradient is nothing but rows scattered into zeros, asks for those rows and their indices instead.
std::vector<RowPart> KeepRows(Program& program);

struct Task
{
    ir::Operation operation;
    std::vector<ir::NodeId> inputs;
    std::vector<ir::NodeId> outputs;
};

struct Schedule
{
    std::vector<Task> tasks;
    size_t forwardTasks = 0;
    std::vector<Scan> scans;
};

/// Orders the nodes, and gathers chains of elementwise ops with a trailing reduction into single tasks.
/// Each cycle becomes a scan, so what does not depend on an earlier step runs outside, on all steps at once.
Schedule Fuse(const Program& program, const Options& options);

/// Gives every value a buffer, sharing memory between values whose lifetimes do not overlap.
Plan PlaceBuffers(const Program& program, Schedule schedule, const Options& options);

/// Copies the live nodes into a new graph. The rule gets each with its operands there, and adds it or an equal.
using Rule = std::function<ir::Expr(ir::Graph& graph, ir::Node node, ir::NodeId old)>;
void Rewrite(Program& program, const Rule& rule);

/// The node whose memory `id` shares.
ir::NodeId StorageOf(const ir::Graph& graph, ir::NodeId id);

/// Copies its only input or, given one, a literal.
ir::Fused CopyProgram(const ir::Type& type, std::vector<double> literal = {});
} // namespace lockstep::compiler
