// PastValue and FutureValue outside loops, and ordinary operations on sequences of different lengths.
#include "sequences/ragged.h"

using namespace probe;

static const Lengths lengths{3, 1, 4};

static Variable X(const NDShape& shape = {2})
{
    return Sequences("x", shape, lengths);
}

using Shift = FunctionPtr (*)(const Variable&, const Variable&, size_t, const std::wstring&);

static void Shifts(const std::string& name, Shift shift)
{
    Case(name + "_by_2", [&] { ShowStepGradients(shift(X(), Constant::Scalar(0.5f), 2, L"")); });
    Case(name + "_beyond_every_sequence", [&] { ShowStepGradients(shift(X({1}), Constant::Scalar(-1.0f), 5, L"")); });
    Case(name + "_from_vector", [&] { ShowSteps(shift(X(), Const({2}, {10, 20}), 1, L"")); });
    Case(name + "_from_parameter", [&] { ShowStepGradients(shift(X(), Param("start", {2}), 1, L"")); });
    Case(name + "_by_2_from_parameter", [&] { ShowStepGradients(shift(X(), Param("start", {2}), 2, L"")); });
    Case(name + "_from_scalar_parameter", [&] { ShowStepGradients(shift(X(), Param("start", {}), 1, L"")); });
    Case(name + "_from_column",
         [&] { ShowStepGradients(shift(Sequences("x", {2, 2}, {2, 1}), Param("start", {2, 1}), 1, L"")); });
    Case(name + "_per_sequence", [&] { ShowStepGradients(shift(X(), Input("start", {2}, {}, 3), 1, L"")); });
    Case(name + "_from_other_sequence", [&] { // its last step precedes, or its first step follows
        ShowStepGradients(shift(X(), Sequences("start", {2}, {2, 3, 1}, Axis(L"other")), 1, L""));
    });
}

static void Delays()
{
    Case("past", [] { ShowStepGradients(PastValue(X())); });
    Case("future", [] { ShowStepGradients(FutureValue(X())); });
    Case("past_f64", [] { ShowStepGradients(PastValue(X({1}), 2)); });
    Shifts("past", PastValue);
    Shifts("future", FutureValue);
    Case("past_of_future",
         [] { ShowStepGradients(PastValue(FutureValue(X({1}), Constant::Scalar(7.0f)), Constant::Scalar(9.0f), 2)); });
    Case("window", [] {
        const Variable x = X({1});
        ShowStepGradients(Times(Param("w", {2, 3}), Splice({PastValue(x), x, FutureValue(x)}, Axis(0))));
    });
    Case("single_steps", [] { ShowStepGradients(PastValue(Sequences("x", {2}, {1, 1}), Param("start", {2}))); });
    Case("bad_delays", [] {
        PrintRefusal("no_dynamic_axes", [] { ValueOf(PastValue(Param("p", {2}))); });
        PrintRefusal("start_of_other_shape", [] { ValueOf(PastValue(X(), Const({3}, {1, 2, 3}))); });
    });
}

static void Ordinary()
{
    Case("affine", [] { ShowStepGradients(Tanh(Plus(Times(Param("w", {3, 2}), X()), Param("b", {3})))); });
    Case("padding_takes_no_gradient", [] { ShowStepGradients(ElementTimes(Param("p", {2}), Log(Square(X())))); });
    Case("two_inputs", [] { ShowStepGradients(ElementTimes(X(), Sequences("y", {1}, lengths))); });
    Case("with_one_value_per_sequence", [] { ShowStepGradients(ElementTimes(X(), Input("y", {2}, {}, 3))); });
    Case("matrix_per_sequence",
         [] { ShowStepGradients(Times(Input("m", {3, 2}, {}, 2), Sequences("x", {2}, {2, 1}))); });
    Case("matrix_per_step",
         [] { ShowStepGradients(Times(Sequences("m", {3, 2}, {2, 1}), Sequences("x", {2}, {2, 1}))); });
    Case("softmax_of_each_step", [] { ShowStepGradients(Softmax(X({3}))); });
    Case("cross_entropy", [] {
        ShowStepGradients(CrossEntropyWithSoftmax(X({3}), GivenTokens(3, {{0, 2, 1}, {1}, {2, 2, 0, 1}}, false)));
    });
    Case("cross_entropy_sparse", [] {
        ShowStepGradients(CrossEntropyWithSoftmax(X({3}), GivenTokens(3, {{0, 2, 1}, {1}, {2, 2, 0, 1}}, true)));
    });
    Case("embedding",
         [] { ShowStepGradients(Times(Param("e", {2, 5}), GivenTokens(5, {{4, 0}, {1}, {0, 0, 3}}, true))); });
    Case("embedding_used_twice", [] {
        const Parameter e = Param("e", {2, 4});
        ShowStepGradients(
            ElementTimes(Times(e, GivenTokens(4, {{3, 0}, {1}}, true)), Times(e, GivenTokens(4, {{0, 0}, {3}}, true))));
    });
    Case("convolution_of_each_step", [] {
        ShowStepGradients(Convolution(Param("k", {2, 1, 2}), Sequences("x", {3, 1}, {1, 2}), {1, 1}, {true}, {false}));
    });
    Case("sum_of_everything", [] { ShowStepGradients(ReduceSum(X(), Axis::AllAxes())); });
    Case("mean_of_everything", [] { ShowStepGradients(ReduceMean(X(), Axis::AllAxes())); });
    Case("max_of_everything",
         [] { ShowStepGradients(ReduceMax(Minus(X(), Constant::Scalar(5.0f)), Axis::AllAxes())); });
    Case("sum_of_each_step", [] { ShowStepGradients(ReduceSum(X(), Axis::AllStaticAxes())); });
    Case("changing_layouts", [] {
        const Variable x = X({1});
        const FunctionPtr f = Plus(PastValue(x), FutureValue(x, 2));
        size_t round = 0;
        for (const Lengths& next : {Lengths{2, 4}, Lengths{1}, Lengths{3, 1, 1, 1, 3}, Lengths{3, 3}})
            Print("round" + Text(round++), StepsText(ValueOf(f, {{x, Ragged({1}, SequenceData("x", {1}, next))}})));
    });
    Case("mismatched", [] {
        PrintRefusal("lengths", [] { ValueOf(Plus(X(), Sequences("y", {2}, {3, 2, 4}))); });
        feed.clear();
        PrintRefusal("sequence_counts", [] { ValueOf(Plus(X(), Sequences("y", {2}, {3, 1}))); });
        feed.clear();
        PrintRefusal("axes", [] { ValueOf(Plus(X(), Sequences("y", {2}, lengths, Axis(L"other")))); });
    });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    Delays();
    Ordinary();
}
