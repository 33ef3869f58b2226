// A compiled program. It is immutable, and serves minibatches of any size.
#pragma once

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
};

/// A part of the arena, which values with disjoint lifetimes take in turn.
struct Slot
{
    size_t layout = ir::NoLayout;
    size_t rowBytes = 0;
};

struct Gradient
{
    ir::Type type;
    size_t readyAfter = 0; ///< Once this many steps have run, the plan no longer touches its buffer.
};

struct Plan
{
    std::vector<Step> steps;
    size_t forwardSteps = 0; ///< If the plan pauses, the steps before its seeds are needed.

    size_t inputCount = 0;
    std::vector<Gradient> gradients; ///< Written straight into memory that the caller binds.
    std::vector<Slot> slots;
    std::vector<Buffer> outputs;

    Buffer GradientBuffer(size_t index) const { return inputCount + index; }
    Buffer SlotBuffer(size_t index) const { return inputCount + gradients.size() + index; }
};
} // namespace lockstep::compiler
