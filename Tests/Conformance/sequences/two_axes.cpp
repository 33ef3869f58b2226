// Graphs with two sequence axes.
#include "sequences/translator.h"

using namespace probe;

static Variable Source(const NDShape& shape = {2})
{
    return Sequences("source", shape, {3, 1, 2}, Axis(L"source"));
}
static Variable Target(const NDShape& shape = {2})
{
    return Sequences("target", shape, {2, 4, 1}, Axis(L"target"));
}

int main(int argc, char** argv)
{
    Start(argc, argv);

    Case("two_summaries",
         [] { ShowStepGradients(ElementTimes(Sequence::ReduceSum(Source()), Sequence::ReduceMax(Target()))); });
    Case("thought_vector_as_input", [] {
        const Variable target = Target({1});
        ShowStepGradients(Rnn(
            "decoder", 2,
            Splice({target, Sequence::BroadcastAs(Sequence::Last(Gru("encoder", 1, Source({1}))), target)}, Axis(0))));
    });
    Case("thought_vector_as_start", [] {
        const FunctionPtr thought = Sequence::First(Rnn("encoder", 2, Source({1}), Future));
        ShowStepGradients(Rnn("decoder", 2, Target({1}), [&](const Variable& h) { return PastValue(h, thought); }));
    });
    Case("attention_pooling", [] {
        const Variable source = Source();
        const FunctionPtr query = Sequence::BroadcastAs(Sequence::Last(Target()), source);
        ShowStepGradients(Sequence::ReduceSum(ElementTimes(source, Sequence::Softmax(TransposeTimes(source, query)))));
    });
    Case("attention", [] {
        const Variable target = Target();
        ShowStepGradients(Attend(target, Source(), target));
    });
    Case("self_attention", [] {
        const Variable x = Source();
        ShowStepGradients(Attend(Times(Param("q", {2, 2}), x), x, x));
    });
    for (const std::string suffix : {"", "_f64"})
        Case("attention_in_a_loop" + suffix,
             [] { ShowStepGradients(Decode(2, Rnn("encoder", 2, Source({1})), Target({1}))); });
    Case("changing_lengths", [] {
        const Variable source = Source({1}), target = Target({1});
        const FunctionPtr f = Decode(1, Rnn("encoder", 1, source), target);
        Print("first", StepsText(ValueOf(f)));
        Print("longer", StepsText(ValueOf(f, {{source, Ragged({1}, SequenceData("s", {1}, {2, 5}))},
                                              {target, Ragged({1}, SequenceData("t", {1}, {3, 1}))}})));
        Print("shorter", StepsText(ValueOf(f, {{source, Ragged({1}, {{0.5}})}, {target, Ragged({1}, {{1, -1}})}})));
    });
    Case("different_sequence_counts", [] {
        PrintRefusal("broadcast", [] {
            ValueOf(Sequence::BroadcastAs(Sequence::Last(Source()), Sequences("target", {2}, {2, 4}, Axis(L"target"))));
        });
    });
}
