// The translations of CNTK's operators. An operator that has none is exported through its lowering to the IR.
#pragma once

#include "Graph/PrimitiveFunction.h"
#include "Onnx/Export/Steps.h"
#include "Ops/Patterns/Term.h"

namespace lockstep::onnx_export
{
/// One use of an operator. Its shapes have free dimensions wherever the data decides.
struct Use : OpUse
{
    const PrimitiveFunction& function;
    Builder& builder;
    Values inputs; ///< They have the result's element type and, unless the operator mixes axes, one layout.
    Ints dims;     ///< Those of the result.
    size_t output; ///< Which of the outputs is wanted.

    /// Turns one of CNTK's static axes among `rank` into a row-major one.
    int64_t RowMajorAxis(const Axis& axis, int64_t rank) const;
};

using Translations = std::map<std::wstring, Value (*)(const Use&)>;

Translations ShapeTranslations();
Translations MathTranslations();
Translations ImageTranslations();
Translations SequenceTranslations();

/// Says why the node that is being translated cannot be exported. The translator adds the node's name.
[[noreturn]] void Unexportable(std::string_view reason);

/// Picks entries along the first static axis of `table`. An index that is out of range gives zeros.
Value Gathered(const Value& table, const Value& indices);

/// Adds each step of `x` to the step of `layout` whose number is in `steps`.
Value ScatteredSteps(const Value& x, const Value& steps, const LayoutPtr& layout);

/// Rounds one number for each sample down to an integer.
Value AsInteger(const Value& x);

/// Runs OptimizedRNNStack.
Value TranslateRnnStack(const Use& use);

/// The number of steps that a PastValue looks back. It is negative for a FutureValue.
int64_t OffsetOf(const CNTK::Function& delay);

/// A group of operators that is exported as a whole.
struct Pattern
{
    std::vector<FlatGraph::Value> operands;

    /// Gets the operands in the element type of the result, each in its own layout.
    std::function<Value(const Values& inputs)> translate;
};

/// Looks for a pattern that ends in `root`. One that needs whole sequences is found only outside a loop.
std::optional<Pattern> FindPattern(const Term& root, bool isInLoop);

/// If `delay` is that of the output of a plain LSTM or GRU, returns the pattern of the whole recurrence, whose result
/// is that output.
std::optional<Pattern> FindCell(const Term& delay);

/// Translates the IR that an operator, or the function `lower` of a pattern, is lowered to. That needs known
/// sizes, unless `ignoresSizes` says that the lowering is the same for any.
Value ThroughLowering(Builder& builder, const PrimitiveFunction& function, const Values& inputs, bool ignoresSizes,
                      const std::function<ir::Expr(const Lowered&)>& lower, const Ints& dims);

/// Translates a block that has a shortcut.
Value ThroughShortcut(const CNTK::Function& block, const Value& operand);

/// Translates the IR's primitive. The operands are the queries, the keys, the values and the scale.
Value Attended(const ir::Attention& attention, const Values& operands);
} // namespace lockstep::onnx_export
