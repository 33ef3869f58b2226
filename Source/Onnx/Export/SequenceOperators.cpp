// The operators along a sequence axis, outside a recurrence.
#include "Onnx/Export/Operators.h"

namespace lockstep::onnx_export
{
namespace
{
Value TranslateDelay(const Use& use)
{
    const Value& x = use.inputs[0];
    const int64_t offset = OffsetOf(use.function);
    const Value steps = StepsOf(use.builder, x.layout);
    return StepsAt(x, steps - Number(steps, static_cast<double>(offset)),
                   InitialStates(use.inputs[1], x.layout, offset));
}

Value TranslateReconcile(const Use& use)
{
    const Value& x = use.inputs[0];
    const LayoutPtr& layout = use.inputs[1].layout;
    if (x.HasSteps() && !IsSequence(layout))
        return StepsAt(x, Along(Number(LengthsOf(use.builder, layout), 0), layout), Number(x, 0));
    return Along(x, layout);
}

// The result has the steps of the longest sequence, so that it does not depend on how far the caller has padded.
Value TranslateUnpack(const Use& use)
{
    const Value& x = use.inputs[0];
    const Value padded = use.output == 0 ? WithPadding(x, use.Attribute<double>(L"sequenceUnpackPaddingValue"))
                                         : Cast(MaskOf(use.builder, x.layout), x.element);
    return CutToStepsOf(Unpacked(padded), SequencesWith(LengthsOf(use.builder, x.layout)));
}

Value TranslateToSequence(const Use& use)
{
    const Value& x = use.inputs[0];
    const Value steps = Reshaped({&use.builder, SizesOf(x, 0, 1), Element::Int64, {1}}, {});
    const Value lengths = use.inputs.size() == 1 ? steps : Map("Min", {AsInteger(use.inputs[1]), steps});
    const LayoutPtr layout = SequencesWith(Along(Map("Max", {lengths, Number(steps, 0)}), x.layout));
    return Packed(CutToStepsOf(x, layout), layout);
}

Value TranslateToSequenceLike(const Use& use)
{
    Use all = use;
    all.inputs.pop_back();
    return Along(TranslateToSequence(all), use.inputs[1].layout);
}

Value CumulativeSum(const Value& x)
{
    return x.Apply("CumSum", {x.builder->Scalar(Element::Int64, 1)}, {}, x.dims);
}

// Each step is repeated until the new sequence is as long as the sum of the counts so far, as in
// SequenceLayout::AssignRepeats. So a new step comes from the first old one that ends after it.
Value TranslateWhere(const Use& use)
{
    Builder& builder = use.builder;
    const Value& condition = use.inputs[0];
    const Value counts = Full(WithPadding(Cast(Reshaped(condition, {}), Element::Double), 0));
    const double margin = condition.element == Element::Float ? 0x1p-23 : 0x1p-52;
    const Value wanted = Cast(Map("Ceil", {CumulativeSum(counts) * Number(counts, 1 - margin)}), Element::Int64);

    // A negative count takes no step back.
    Scan scan(builder, condition.layout, false);
    const Value end = Map("Max", {scan.AddState(Number(wanted, 0)), scan.AtStep(wanted)});
    const Value ends = Unpacked(scan.Close({end}, {end}).front());
    const LayoutPtr layout = SequencesWith(Squeezed(Reduced("Max", ends, {0}), {0}));

    const Tensor places = builder.Add("Add", {layout->size, builder.Vector({1})});
    const Value zeros = Filled(Full(Along(Indices(builder, places), layout->batch)), 0);
    const Value histogram = zeros.Apply("ScatterElements", {ends.tensor, Filled(ends, 1).tensor},
                                        {{"axis", 1}, {"reduction", "add"}}, {Free});
    const Value steps = Cast(CumulativeSum(histogram), condition.element);
    return use.function.Output().HasSequenceAxis() ? Packed(CutToStepsOf(steps, layout), layout)
                                                   : Squeezed(Sliced(steps, 0, 0, 1, 1, 1), {0});
}

Value TranslateConvolvedLength(const Use& use)
{
    return Reshaped(ThroughLowering(use.builder, use.function, use.inputs, true, use.function.GetOperator().lower, {}),
                    use.dims);
}
} // namespace

int64_t OffsetOf(const CNTK::Function& delay)
{
    const auto steps = static_cast<int64_t>(delay.Attributes()[L"offset"].Value<size_t>());
    return delay.OpName() == L"PastValue" ? steps : -steps;
}

Value AsInteger(const Value& x)
{
    return Cast(Map("Floor", {Reshaped(x, {})}), Element::Int64);
}

Value ScatteredSteps(const Value& x, const Value& steps, const LayoutPtr& layout)
{
    Builder& builder = *x.builder;
    const Value places = AsSequences(steps);
    const Value exists = Both(MaskOf(builder, places.layout), HasStep(places, layout));
    const Value terms = Full(Choose(exists, x, Number(x, 0)));
    const Value indices = Full(Choose(exists, places, Number(places, 0))) + Filled(Cast(terms, Element::Int64), 0);
    const Tensor shape = builder.Joined({layout->batch->size, layout->size, SizesOf(x, 0, x.Rank())});
    const Value zeros{&builder,   builder.Add("Expand", {Number(x, 0).tensor, shape}), x.element, x.dims, layout,
                      Lead::Steps};
    return zeros.Apply("ScatterElements", {indices.tensor, terms.tensor}, {{"axis", 1}, {"reduction", "add"}}, x.dims);
}

Translations SequenceTranslations()
{
    return {{L"PastValue", TranslateDelay},
            {L"FutureValue", TranslateDelay},
            {L"ReconcileDynamicAxis", TranslateReconcile},
            {L"UnpackSequenceOp", TranslateUnpack},
            {L"ToSequenceOp", TranslateToSequence},
            {L"ToSequenceLikeOp", TranslateToSequenceLike},
            {L"Where", TranslateWhere},
            {L"ConvolutionSequenceShape", TranslateConvolvedLength},
            {L"OptimizedRNNStack", TranslateRnnStack}};
}
} // namespace lockstep::onnx_export
