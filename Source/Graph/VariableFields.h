// What the handles of one variable share.
#pragma once

#include "Lockstep/Variable.h"
#include "Tensor/Elements.h"

#include <atomic>
#include <mutex>

namespace lockstep
{
using CNTK::Axis;
using CNTK::Variable;

/// An operator computes in the element type of its firmest operands, and converts the others.
enum class Firmness : uint8_t
{
    Constant,     ///< Also what is computed from constants alone.
    BlockOperand, ///< A block's placeholder for one of those, which wins over the block's own constants.
    Firm,
};

struct VariableFields
{
    VariableFields(CNTK::VariableKind kind, NDShape shape, DataType dataType, std::wstring name, std::wstring uid);

    /// Copies all that shape inference decides.
    void TakeTypeOf(const VariableFields& other);

    CNTK::VariableKind kind;
    NDShape shape; // Operators fill in inferred dimensions.
    DataType dataType;
    std::wstring name;
    std::wstring uid;
    std::vector<Axis> dynamicAxes;
    bool isSparse = false;
    bool needsGradient = false;
    Firmness firmness = Firmness::Firm;

    // A parameter or constant has a value, or an initializer that makes it on first use.
    std::mutex valueMutex;
    NDArrayViewPtr value;
    CNTK::ParameterInitializer initializer;
    DeviceDescriptor device = DeviceDescriptor::CPUDevice();
    std::atomic<size_t> timeStamp = 0;
};

Variable NewVariable(CNTK::VariableKind kind, const NDShape& shape, DataType dataType, const std::wstring& name);
Variable NewVariableLike(CNTK::VariableKind kind, const Variable& model, const std::wstring& name);

/// Fills in what is inferred or unknown in the shape of a leaf.
void LearnShape(const Variable& variable, NDShape shape);

inline bool IsStored(const Variable& variable)
{
    return variable.IsParameter() || variable.IsConstant();
}
} // namespace lockstep
