// Operations that work element by element, and how their operands are broadcast.
#include "probe.h"

using namespace probe;

using UnaryOp = FunctionPtr (*)(const Variable&, const std::wstring&);
using BinaryOp = FunctionPtr (*)(const Variable&, const Variable&, const std::wstring&);

static void Unary(const std::string& name, UnaryOp op, Range range = {-2, 2})
{
    for (const char* suffix : {"", "_f64"})
        Case(name + suffix, [&] { ShowGradients(op(Input("x", {3}, range), L"")); });
}

static void Binary(const std::string& name, BinaryOp op, Range range = {-2, 2})
{
    Case(name, [&] { ShowGradients(op(Input("a", {3}, range), Input("b", {3}, range), L"")); });
    Case(name + "_broadcast_f64",
         [&] { ShowGradients(op(Input("a", {2, 1}, range), Param("b", {1, 3}, range), L"")); });
}

// Each pair of -1, 0 and 2 meets once.
static void Predicate(const std::string& name, BinaryOp op)
{
    Case(name, [&] { ShowValue(op(Given({3, 1}, {-1, 0, 2}), Const({1, 3}, {-1, 0, 2}), L"")); });
}

static void UnaryOps()
{
    Unary("negate", Negate);
    Unary("sigmoid", Sigmoid);
    Unary("tanh", Tanh);
    Unary("atanh", Atanh, {-0.9, 0.9});
    Unary("sin", Sin);
    Unary("cos", Cos);
    Unary("asin", Asin, {-0.9, 0.9});
    Unary("acos", Acos, {-0.9, 0.9});
    Unary("atan", Atan);
    Unary("sinh", Sinh);
    Unary("cosh", Cosh);
    Unary("asinh", Asinh);
    Unary("exp", Exp);
    Unary("log", Log, {0.1, 4});
    Unary("square", Square);
    Unary("sqrt", Sqrt, {0.1, 4});
    Unary("abs", Abs);
    Unary("reciprocal", Reciprocal, {0.3, 3});
    Unary("relu", ReLU);
    Unary("elu", ELU);
    Unary("softplus", Softplus);
    Unary("softsign", Softsign);
    Unary("straight_through", StraightThrough);
    Unary("alias", Alias);

    for (const char* name : {"tan", "tan_f64"}) // CNTK's gradient is wrong
        Case(name, [] { ShowValue(Tan(Input("x", {3}, {-1.2, 1.2}))); });
    Case("elu_scaled", [] { ShowGradients(ELU(Input("x", {4}), 0.3)); });
    Case("selu", [] { ShowGradients(SELU(Input("x", {4}))); });
    Case("selu_scaled", [] { ShowGradients(SELU(Input("x", {4}), 2.0, 0.5)); });
    Case("leaky_relu", [] { ShowGradients(LeakyReLU(InputOf("x", {4}, {-2, -0.5, 0, 3}), 0.1)); });
    Case("prelu", [] { ShowGradients(PReLU(Param("alpha", {3}), Input("x", {3, 2}))); });
    Case("hard_sigmoid", [] { ShowGradients(HardSigmoid(InputOf("x", {5}, {-4, -1, 0, 1.5, 3}), 0.25f, 0.5f)); });

    const Numbers halves{-2.5, -1.5, -0.75, -0.5, 0, 0.25, 0.5, 1.5, 2.5, 3};
    Case("round", [&] { ShowValue(Round(Given({10}, halves))); });
    Case("floor", [&] { ShowValue(Floor(Given({10}, halves))); });
    Case("ceil", [&] { ShowValue(Ceil(Given({10}, halves))); });
    Case("not", [] { ShowValue(ElementNot(Given({3}, {-1, 0, 2}))); });
}

static void Edges()
{
    Case("log_of_zero", [] { ShowValue(Log(Given({3}, {0, -1, 1e-30}))); });
    Case("sqrt_of_negative", [] { ShowValue(Sqrt(Given({3}, {-4, 0, 4}))); });
    Case("reciprocal_of_zero", [] { ShowValue(Reciprocal(Given({3}, {-4, 0, 4}))); });
    Case("divide_by_zero", [] { ShowValue(ElementDivide(Given({2}, {3, 0}), Given({2}, {0, 0}))); });
    Case("abs_at_zero", [] { ShowGradients(Abs(InputOf("x", {3}, {-1, 0, 1}))); });
    Case("softplus_far_out", [] { ShowGradients(Softplus(InputOf("x", {2}, {-150, 150}))); });
    Case("log_add_exp_far_out",
         [] { ShowGradients(LogAddExp(InputOf("a", {2}, {300, -300}), InputOf("b", {2}, {301, 0}))); });
    Case("pow_negative_base", [] { ShowGradients(Pow(InputOf("x", {3}, {-2, -1.5, 0}), Const({3}, {2, 3, 2}))); });
    Case("element_max_tie",
         [] { ShowGradients(ElementMax(InputOf("a", {3}, {1, 2, 3}), InputOf("b", {3}, {3, 2, 1}), L"")); });
    Case("clip_at_bounds",
         [] { ShowGradients(Clip(InputOf("x", {5}, {-2, -1, 0, 1, 2}), Const({}, {-1}), Const({}, {1}))); });
}

static void SeveralOperands()
{
    Binary("plus", Plus);
    Binary("minus", Minus);
    Binary("element_times", ElementTimes);
    Binary("element_divide", ElementDivide, {0.3, 3});
    Binary("log_add_exp", LogAddExp);
    Binary("pow", Pow, {0.3, 2.5});
    Binary("element_max", ElementMax);
    Binary("element_min", ElementMin);

    Predicate("equal", Equal);
    Predicate("not_equal", NotEqual);
    Predicate("less", Less);
    Predicate("less_equal", LessEqual);
    Predicate("greater", Greater);
    Predicate("greater_equal", GreaterEqual);
    Predicate("and", ElementAnd);
    Predicate("or", ElementOr);
    Predicate("xor", ElementXor);

    Case("comparison_passes_no_gradient", [] {
        const Variable x = Input("x", {4});
        ShowGradients(ElementTimes(Greater(x, Const({}, {0})), x));
    });
    Case("stop_gradient", [] {
        const Variable x = Input("x", {3});
        ShowGradients(ElementTimes(StopGradient(Exp(x)), x));
    });
    Case("clip", [] { ShowGradients(Clip(Input("x", {3, 2}), Const({3}, {-0.5, -0.25, 0}), Const({}, {0.4}))); });
    Case("select",
         [] { ShowGradients(ElementSelect(Given({3}, {1, 0, -2, 0, 0.5, 0}), Input("a", {3}), Input("b", {3}))); });
    Case("select_broadcast",
         [] { ShowGradients(ElementSelect(Given({1, 2}, {1, 0, 0, 1}), Input("a", {3, 2}), Param("b", {3}))); });
    Case("sum", [] { ShowGradients(Sum({Input("a", {2, 2}), Input("b", {2}), Param("c", {1, 2})})); });
    Case("mean", [] { ShowGradients(Mean({Input("a", {3}), Input("b", {3}), Input("c", {3})})); });
    Case("operators", [] { ShowGradients(-Input("a", {2}) + Input("b", {2}) - Param("c", {2})); });
}

static void Broadcasting()
{
    Case("broadcast_middle_axis", [] { ShowGradients(ElementTimes(Input("a", {2, 3, 2}), Input("b", {2, 1, 2}))); });
    Case("broadcast_both_ways", [] { ShowGradients(Plus(Input("a", {2, 1, 2}), Input("b", {1, 3}))); });
    Case("broadcast_scalar_input", [] { ShowGradients(ElementTimes(Input("a", {}), Input("b", {2, 2}))); });
    Case("broadcast_two_scalars", [] { ShowGradients(Minus(Input("a", {}), Param("b", {}))); });
    Case("broadcast_keeps_unit_axes", [] { ShowGradients(Plus(Input("a", {2}), Param("b", {1, 1, 1}))); });
    Case("broadcast_input_without_batch", [] {
        const Variable a = InputVariable({3}, Precision(), true, L"a", {});
        feed[a] = std::make_shared<Value>(View({3}, {1, 2, 3}));
        ShowGradients(ElementTimes(a, Input("b", {3})));
    });
}

static void Types()
{
    Case("float_constant_in_f64", [] { ShowGradients(ElementTimes(Constant::Scalar(0.5f), Input("x", {3}))); });
    Case("cast_up", [] {
        const FunctionPtr f = Cast(Input("x", {3}), DataType::Double);
        Print("is_double", f->Output().GetDataType() == DataType::Double);
        ShowValue(f);
    });
    Case("cast_there_and_back",
         [] { ShowGradients(Cast(Square(Cast(Input("x", {3}), DataType::Double)), DataType::Float)); });
    Case("cast_through_half",
         [] { ShowValue(Cast(Cast(Input("x", {3}, {-100, 100}), DataType::Float16), DataType::Float)); });
    Case("mixed_types", [] {
        PrintRefusal("plus",
                     [] { Plus(InputVariable({2}, DataType::Float), InputVariable({2}, DataType::Double))->Output(); });
    });
    Case("zeros_like", [] { ShowValue(ZerosLike(Input("x", {2, 2}))); });
    Case("ones_like", [] { ShowValue(OnesLike(Param("p", {3}))); });
    Case("constant_like", [] { ShowValue(ConstantLike(Input("x", {3}), -1.25)); });
    Case("eye_like", [] { ShowValue(EyeLike(Param("p", {3, 2}), false)); });
    Case("eye_like_over_batch", [] { ShowValue(EyeLike(Input("x", {3}), false)); });
    Case("dropout_at_inference", [] { ShowValue(Dropout(Input("x", {4}), 0.5)); });
    Case("dropout_at_rate_zero", [] { ShowGradients(Dropout(Input("x", {4}), 0.0)); });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    UnaryOps();
    Edges();
    SeveralOperands();
    Broadcasting();
    Types();
}
