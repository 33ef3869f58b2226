// A compiled program. It is immutable, and serves minibatches of any size.
#pragma once

#include "Base/Arithmetic.h"
#include "IR/Instruction.h"

namespace lockstep::compiler
{
/// An index into a table of addresses: the inputs, then the gradients, then the slots of the arena.
using Buffer = size_t;

struct Step
{
    ir::Instruction instruction;
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;

    /// In a scan, the bytes by which each input and then each output moves on with a row. 0 if it stays.
    std::vector<size_t> strides{};
};

/// Steps of the plan that run once for each time step, on the rows of the sequences that have it.
struct Scan
{
    Range steps;
    std::vector<size_t> layouts; ///< They have the same lengths.
    bool runsBackwards = false;
};

/// An input that the caller fills from the layouts.
struct Table
{
    ir::RowTable table;
    size_t layout = ir::NoLayout;
    Buffer buffer = 0;
};

/// A part of the arena, which values with disjoint lifetimes take in turn.
struct Slot
{
    size_t layout = ir::NoLayout;
    size_t rowBytes = 0;
    bool isForOneStep = false; ///< Then it needs only a row for each sequence.
};

struct Gradient
{
    ir::Type type;
    size_t readyAfter = 0; ///< Once this many steps have run, the plan no longer touches its buffer.
};

/// A term of a table's gradient that is left as a list. It takes two of the plan's gradients, and the leaf's own is one
/// of those of its first part.
struct RowPart
{
    size_t leaf = 0;
    size_t rows = 0;
    size_t indices = 0;
    size_t width = 0;
};

struct Plan
{
    std::vector<Step> steps;
    size_t forwardSteps = 0; ///< If the plan pauses, the steps before its seeds are needed.
    std::vector<Scan> scans;

    size_t inputCount = 0; ///< With the tables, which come last.
    std::vector<Table> tables;
    std::vector<Gradient> gradients; ///< Written straight into memory that the caller binds.
    std::vector<RowPart> rowParts;
    std::vector<Slot> slots;
    std::vector<Buffer> outputs;

    Buffer GradientBuffer(size_t index) const { return inputCount + index; }
    Buffer SlotBuffer(size_t index) const { return inputCount + gradients.size() + index; }
};
} // namespace lockstep::compiler
