// What an operator must define: its output shape, and its meaning in the IR.
#pragma once

#include "Graph/VariableFields.h"
#include "IR/Build.h"
#include "Lockstep/Function.h"

namespace lockstep
{
using CNTK::Dictionary;
using CNTK::FunctionPtr;

class PrimitiveFunction;

/// One use of an operator.
struct OpUse
{
    const wchar_t* opName;
    const std::wstring& name;
    const std::vector<Variable>& operands;
    const Dictionary& attributes;

    const NDShape& Shape(size_t operand) const { return operands[operand].Shape(); }

    template <typename T>
    const T& Attribute(const wchar_t* key) const
    {
        return attributes[key].Value<T>();
    }

    /// Fills in an operand's inferred dimensions.
    void Infer(size_t operand, const NDShape& shape) const;

    /// The index of a static axis among `rank` axes. The end axis gives `rank`.
    size_t AxisIndex(const Axis& axis, size_t rank) const;

    /// Throws an error that names the operator and its operands.
    [[noreturn]] void Refuse(std::string_view reason) const;
};

/// An operator's operands in the IR, already in the element type of its result.
struct Lowered : OpUse
{
    std::vector<ir::Expr> inputs;
    ir::Type result;
    bool isTraining;

    /// The position of each row of the result since training began, which is what ir::Random takes.
    std::function<ir::Expr()> positions;
};

struct Operator
{
    const wchar_t* name;

    /// Checks the operands, and infers what they leave open.
    NDShape (*outputShape)(const OpUse& use);

    /// The result may have any dimensions with the right number of elements.
    ir::Expr (*lower)(const Lowered& use);
};

/// An operator with this attribute is random in training.
inline constexpr const wchar_t* SeedAttribute = L"rngSeed";

/// Adds a use of `op`, which must outlive it, to the graph of its operands.
FunctionPtr Apply(const Operator& op, std::vector<Variable> operands, Dictionary attributes, const std::wstring& name);

/// The one place where CNTK's column-major shapes become row-major.
inline ir::Dims DimsOf(const NDShape& shape)
{
    return {shape.Dimensions().rbegin(), shape.Dimensions().rend()};
}
} // namespace lockstep
