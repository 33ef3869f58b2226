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

/// An unknown shape that waits for a recurrence to come round is taken to be that of an elementwise op's other operand.
enum class Guess : uint8_t
{
    Never,
    FromTensors,
    FromScalars, ///< The last resort, since a scalar broadcasts to anything.
};

struct VariableFields
{
    VariableFields(CNTK::VariableKind kind, NDShape shape, DataType dataType, std::wstring name, std::wstring uid);

    /// Copies all that shape inference decides.
    void TakeTypeOf(const VariableFields& other);
    bool HasTypeOf(const VariableFields& other) const;

    CNTK::VariableKind kind;
    NDShape shape; // Operators fill in inferred dimensions.
    DataType dataType;
    std::wstring name;
    std::wstring uid;
    std::vector<Axis> dynamicAxes;
    bool isSparse = false;
    bool needsGradient = false;
    Firmness firmness = Firmness::Firm;
    Guess guess = Guess::Never;
    NDShape declaredShape = NDShape::Unknown(); // Of the placeholder that an output has replaced.
    std::wstring outerUid;                      // For a block's placeholder, that of what it stands for.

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

inline const std::wstring& OutermostUid(const Variable& variable)
{
    const VariableFields& fields = Access::Fields(variable);
    return fields.outerUid.empty() ? fields.uid : fields.outerUid;
}

inline bool IsStored(const Variable& variable)
{
    return variable.IsParameter() || variable.IsConstant();
}
} // namespace lockstep
