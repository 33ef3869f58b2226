// The edges of a graph: inputs, parameters, constants and the outputs of functions.
#pragma once

#include "Lockstep/Axis.h"
#include "Lockstep/Initializers.h"
#include "Lockstep/NDArrayView.h"

namespace CNTK
{
enum class VariableKind : unsigned int
{
    Input = 0,
    Output = 1,
    Parameter = 2,
    Constant = 3,
    Placeholder = 4,
};

CNTK_API const wchar_t* VariableKindName(VariableKind variableKind);

/// A handle: copies are the same variable. An output keeps alive the graph that computes it.
class CNTK_API Variable
{
public:
    Variable() = default;

    /// The only output of `function`.
    Variable(const FunctionPtr& function);
    operator FunctionPtr() const;

    /// The shape of one sample.
    const NDShape& Shape() const;
    const std::vector<Axis>& DynamicAxes() const;
    VariableKind Kind() const;
    DataType GetDataType() const;
    const std::wstring& Name() const;
    const std::wstring& Uid() const;
    bool IsSparse() const;
    bool NeedsGradient() const;

    bool IsInitialized() const { return m_fields != nullptr; }
    bool IsInput() const { return Kind() == VariableKind::Input; }
    bool IsOutput() const { return Kind() == VariableKind::Output; }
    bool IsParameter() const { return Kind() == VariableKind::Parameter; }
    bool IsConstant() const { return Kind() == VariableKind::Constant; }
    bool IsPlaceholder() const { return Kind() == VariableKind::Placeholder; }
    bool HasBatchAxis() const;
    bool HasSequenceAxis() const { return DynamicAxes().size() > (HasBatchAxis() ? 1U : 0U); }

    /// The function that computes this output; null for other kinds.
    FunctionPtr Owner() const { return m_owner; }

    /// The value of a parameter or constant. Its storage never moves.
    NDArrayViewPtr GetValue() const;

    /// Grows with every recorded change of the value.
    size_t CurrentValueTimeStamp() const;
    std::wstring AsString() const;
    size_t GetHashValue() const { return std::hash<const void*>()(m_fields.get()); }

    friend bool operator==(const Variable& first, const Variable& second);

protected:
    Variable(VariableKind kind, const NDArrayViewPtr& value, const std::wstring& name);
    Variable(VariableKind kind, const NDShape& shape, DataType dataType, const ParameterInitializer& initializer,
             const DeviceDescriptor& device, const std::wstring& name);
    Variable(VariableKind expected, const Variable& variable);

    NDArrayViewPtr Value() const { return GetValue(); }

    /// Copies `value` into the variable's storage.
    void SetValue(const NDArrayViewPtr& value);

    /// Announces a change that was made through Value().
    void RecordValueUpdate();

private:
    friend struct lockstep::Access;

    lockstep::VariableFields& Fields() const;

    std::shared_ptr<lockstep::VariableFields> m_fields;
    FunctionPtr m_owner;
};

inline bool operator==(const Variable& first, const Variable& second)
{
    return first.m_fields == second.m_fields;
}

inline bool operator!=(const Variable& first, const Variable& second)
{
    return !(first == second);
}

/// A value that learners change.
class CNTK_API Parameter final : public Variable
{
public:
    /// Shares the storage of `value`.
    explicit Parameter(const NDArrayViewPtr& value, const std::wstring& name = L"")
        : Variable(VariableKind::Parameter, value, name)
    {
    }

    /// The initializer runs on first use, so that operators can fill in inferred dimensions.
    Parameter(const NDShape& shape, DataType dataType, const ParameterInitializer& initializer,
              const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), const std::wstring& name = L"")
        : Variable(VariableKind::Parameter, shape, dataType, initializer, device, name)
    {
    }

    Parameter(const NDShape& shape, DataType dataType, double initValue,
              const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), const std::wstring& name = L"")
        : Parameter(shape, dataType, ConstantInitializer(initValue), device, name)
    {
    }

    template <typename ElementType>
    Parameter(const NDShape& shape, ElementType initValue,
              const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), const std::wstring& name = L"")
        : Parameter(shape, AsDataType<ElementType>(), ConstantInitializer(initValue), device, name)
    {
    }

    explicit Parameter(const Variable& variable) : Variable(VariableKind::Parameter, variable) {}

    using Variable::RecordValueUpdate;
    using Variable::SetValue;
    using Variable::Value;
};

/// A value that takes no gradient. Operators convert it to the element type of their other operands.
class CNTK_API Constant final : public Variable
{
public:
    /// Shares the storage of `value`.
    Constant(const NDArrayViewPtr& value, const std::wstring& name = L"")
        : Variable(VariableKind::Constant, value, name)
    {
    }

    Constant(const NDShape& shape, DataType dataType, double initValue,
             const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), const std::wstring& name = L"")
        : Variable(VariableKind::Constant, shape, dataType, ConstantInitializer(initValue), device, name)
    {
    }

    template <typename ElementType>
    Constant(const NDShape& shape, ElementType initValue,
             const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), const std::wstring& name = L"")
        : Constant(shape, AsDataType<ElementType>(), initValue, device, name)
    {
    }

    explicit Constant(const Variable& variable) : Variable(VariableKind::Constant, variable) {}

    /// A copy with another element type.
    Constant CloneAs(DataType dataType) const;

    static Constant Scalar(DataType dataType, double value,
                           const DeviceDescriptor& device = DeviceDescriptor::CPUDevice())
    {
        return {NDShape(), dataType, value, device};
    }

    template <typename ElementType>
    static Constant Scalar(ElementType value, const DeviceDescriptor& device = DeviceDescriptor::CPUDevice())
    {
        return Scalar(AsDataType<ElementType>(), value, device);
    }

    using Variable::RecordValueUpdate;
    using Variable::SetValue;
    using Variable::Value;
};

/// A variable that is fed a Value for each minibatch.
CNTK_API Variable InputVariable(const NDShape& shape, bool isSparse, DataType dataType, bool needsGradient,
                                const std::wstring& name,
                                const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes());

inline Variable InputVariable(const NDShape& shape, DataType dataType, bool needsGradient,
                              const std::wstring& name = L"",
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, false, dataType, needsGradient, name, dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, DataType dataType, const std::wstring& name,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, false, dataType, false, name, dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, DataType dataType, const wchar_t* name,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, false, dataType, false, name, dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, DataType dataType,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, false, dataType, false, L"", dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, bool isSparse, DataType dataType, const std::wstring& name,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, isSparse, dataType, false, name, dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, bool isSparse, DataType dataType, const wchar_t* name,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, isSparse, dataType, false, name, dynamicAxes);
}

inline Variable InputVariable(const NDShape& shape, bool isSparse, DataType dataType,
                              const std::vector<Axis>& dynamicAxes = Axis::DefaultInputVariableDynamicAxes())
{
    return InputVariable(shape, isSparse, dataType, false, L"", dynamicAxes);
}

/// A hole in a graph, for ReplacePlaceholders, Clone or AsBlock to fill. What depends on it is inferred then.
CNTK_API Variable PlaceholderVariable(const NDShape& shape, DataType dataType, const std::wstring& name,
                                      const std::vector<Axis>& dynamicAxes = Axis::UnknownDynamicAxes());

inline Variable PlaceholderVariable(const NDShape& shape, const std::wstring& name,
                                    const std::vector<Axis>& dynamicAxes)
{
    return PlaceholderVariable(shape, DataType::Unknown, name, dynamicAxes);
}

inline Variable PlaceholderVariable(const NDShape& shape,
                                    const std::vector<Axis>& dynamicAxes = Axis::UnknownDynamicAxes())
{
    return PlaceholderVariable(shape, L"", dynamicAxes);
}

// A template, so that a braced list such as {3} can only be a shape.
template <typename Name = std::wstring, std::enable_if_t<std::is_convertible<Name, std::wstring>::value, int> = 0>
Variable PlaceholderVariable(const Name& name = Name())
{
    return PlaceholderVariable(NDShape::Unknown(), name, Axis::UnknownDynamicAxes());
}

/// For the InferOutputs of a function of your own.
CNTK_API Variable OutputVariable(const NDShape& shape, DataType dataType, const std::vector<Axis>& dynamicAxes,
                                 bool needsGradient, const std::wstring& name = L"");

inline Variable OutputVariable(const NDShape& shape, DataType dataType, const std::vector<Axis>& dynamicAxes,
                               const std::wstring& name = L"")
{
    return OutputVariable(shape, dataType, dynamicAxes, true, name);
}

namespace Internal
{
CNTK_API size_t NewUniqueId();

inline std::wstring GenerateUid(const std::wstring& prefix)
{
    return prefix + std::to_wstring(NewUniqueId());
}

inline std::wstring GenerateUid(VariableKind varKind)
{
    return GenerateUid(VariableKindName(varKind));
}
} // namespace Internal
} // namespace CNTK

template <>
struct std::hash<CNTK::Variable>
{
    size_t operator()(const CNTK::Variable& variable) const { return variable.GetHashValue(); }
};

template <>
struct std::hash<CNTK::Parameter> : std::hash<CNTK::Variable>
{
};

template <>
struct std::hash<CNTK::Constant> : std::hash<CNTK::Variable>
{
};
