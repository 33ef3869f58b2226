// The operations along the steps of padded sequences. Padding may hold anything, even NaN, so whatever combines steps
// replaces the padding first, and never just multiplies it by zero.
#pragma once

#include "Onnx/Export/Value.h"

namespace lockstep::onnx_export
{
/// Makes a layout of sequences with these lengths, which are padded to the longest, but to at least one step.
LayoutPtr SequencesWith(const Value& lengths);

/// The length of each sequence, in the layout of the batch.
Value LengthsOf(Builder& builder, const LayoutPtr& layout);

/// The number of each step.
Value StepsOf(Builder& builder, const LayoutPtr& layout);

/// Whether the same sequence of `layout` has the step with this number.
Value HasStep(const Value& steps, const LayoutPtr& layout);

/// True at the steps that are not padding.
Value MaskOf(Builder& builder, const LayoutPtr& layout);
Value WithPadding(const Value& x, double padding);

/// Picks the step with the given number from the same sequence of `x`, or `fill` if there is no such step.
Value StepsAt(const Value& x, const Value& steps, const Value& fill);

/// Views the padded steps as the first static axis, and the reverse.
Value Unpacked(const Value& x);
Value Packed(const Value& x, const LayoutPtr& layout);

/// Cuts the first static axis to the number of steps of `layout`.
Value CutToStepsOf(const Value& x, const LayoutPtr& layout);

/// Views a batch as sequences of one step. Sequences stay as they are.
Value AsSequences(const Value& x);

/// The initial state that each step of a delay by `offset` would need.
Value InitialStates(const Value& initial, const LayoutPtr& layout, int64_t offset);

/// The dynamic axes that a reduction covers.
enum class Extent : uint8_t
{
    Sample,
    Sequence,
    Minibatch,
};

/// Reduces by Sum, Max, Min or Prod, or within a sample by Mean. The reduced static axes are kept, with the size 1.
Value Reduced(const std::string& reduction, const Value& x, const Ints& axes, Extent extent = Extent::Sample);

/// ONNX's Scan over the steps of a layout. Only one may be open at a time.
class Scan
{
public:
    Scan(Builder& builder, LayoutPtr layout, bool isBackward);

    /// The present step of `x`, which is any value from before the loop or from within it.
    Value AtStep(const Value& x);

    /// Adds a state, and returns its value from the step before. `initial` must have the state's shape.
    Value AddState(const Value& initial);

    /// Takes the next value of each state, and returns the whole sequences of `results`.
    Values Close(const Values& nextStates, const Values& results);

private:
    Value AddInput(const Value& x, std::vector<Port>& ports);

    Builder& m_builder;
    LayoutPtr m_layout;
    bool m_isBackward;
    Tensors m_initialStates;
    Tensors m_sequences;
    std::vector<Port> m_statePorts;
    std::vector<Port> m_stepPorts;
    std::map<Tensor, Value> m_steps;
};
} // namespace lockstep::onnx_export
