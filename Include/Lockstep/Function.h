// A node of a graph (primitive) or a whole graph (composite), and how to run it.
#pragma once

#include "Lockstep/Value.h"

namespace CNTK
{
/// What Forward keeps for Backward.
class CNTK_API BackPropState : public std::enable_shared_from_this<BackPropState>
{
public:
    BackPropState(const FunctionPtr& function, const DeviceDescriptor& computeDevice)
        : m_function(function), m_forwardComputeDevice(computeDevice)
    {
    }

    virtual ~BackPropState() = default;

    FunctionPtr Function() const { return m_function; }
    DeviceDescriptor Device() const { return m_forwardComputeDevice; }

protected:
    FunctionPtr m_function;
    DeviceDescriptor m_forwardComputeDevice;
};

/// Operators return a composite, whose RootFunction() is the primitive that they added.
class CNTK_API Function : public std::enable_shared_from_this<Function>
{
public:
    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;
    virtual ~Function();

    /// Computes the variables that are the keys of `outputs`: into the given Value, or into a new one where it is null.
    /// Naming outputs to retain turns on training behaviour, such as dropout, and returns the state for Backward.
    BackPropStatePtr Forward(const std::unordered_map<Variable, ValuePtr>& arguments,
                             std::unordered_map<Variable, ValuePtr>& outputs,
                             const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                             const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {},
                             const std::unordered_set<Variable>& inputsToExcludeGradientsFor = {});

    /// Turns gradients of the retained outputs into gradients of inputs and parameters, which are filled like outputs.
    virtual void Backward(const BackPropStatePtr& state,
                          const std::unordered_map<Variable, ValuePtr>& rootGradientValues,
                          std::unordered_map<Variable, ValuePtr>& backPropagatedGradientValuesForInputs);

    /// Forward for inference.
    void Evaluate(const std::unordered_map<Variable, ValuePtr>& arguments,
                  std::unordered_map<Variable, ValuePtr>& outputs,
                  const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    virtual const std::wstring& OpName() const = 0;
    const std::wstring& Name() const { return m_name; }
    const std::wstring& Uid() const { return m_uid; }
    const Dictionary& Attributes() const { return m_attributes; }
    std::wstring AsString(bool doNotInferOutputs = true) const;

    FunctionPtr RootFunction() const;
    bool IsComposite() const { return m_rootFunction != nullptr; }
    bool IsPrimitive() const { return !IsComposite(); }

    /// The operands of a primitive, or the leaves of a composite.
    std::vector<Variable> Inputs(bool pythonOperandOrder = false) const;
    std::vector<Variable> Arguments(bool rowMajor = false) const;
    std::vector<Parameter> Parameters() const;
    std::vector<Constant> Constants() const;

    std::vector<Variable> Outputs() const;

    /// Throws unless there is exactly one.
    Variable Output() const;

    /// Not supported yet.
    FunctionPtr ReplacePlaceholders(const std::unordered_map<Variable, Variable>& placeholderReplacements);

private:
    friend struct lockstep::Access;
    friend class lockstep::CompositeFunction;
    friend class lockstep::PrimitiveFunction;

    Function(std::vector<Variable> inputs, Dictionary attributes, FunctionPtr rootFunction, std::wstring name,
             const std::wstring& uidPrefix);

    std::vector<Variable> m_inputs;
    std::vector<Variable> m_outputs; // Those that this function computes do not point back at it.
    Dictionary m_attributes;
    FunctionPtr m_rootFunction;
    std::wstring m_name;
    std::wstring m_uid;
    std::unique_ptr<lockstep::Executables> m_executables;
};

/// The whole graph that ends in `rootFunction`.
CNTK_API FunctionPtr AsComposite(const FunctionPtr& rootFunction, const std::wstring& name = L"");

/// A function whose outputs are `operands`.
CNTK_API FunctionPtr Combine(const std::vector<Variable>& operands, const std::wstring& name = L"");
} // namespace CNTK
