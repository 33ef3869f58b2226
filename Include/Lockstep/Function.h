// A node of a graph (primitive) or a whole graph (composite), and how to run, copy and store it.
#pragma once

#include "Lockstep/Value.h"

namespace lockstep
{
struct Anchor;
struct Loop;
} // namespace lockstep

namespace CNTK
{
/// What Forward keeps for Backward.
class CNTK_API BackPropState : public std::enable_shared_from_this<BackPropState>
{
public:
    BackPropState(const FunctionPtr& function, const DeviceDescriptor& computeDevice,
                  const std::unordered_map<Variable, ValuePtr>& forwardPropValuesToSave = {})
        : m_function(function), m_forwardComputeDevice(computeDevice), m_savedForwardPropValues(forwardPropValuesToSave)
    {
    }

    virtual ~BackPropState() = default;

    FunctionPtr Function() const { return m_function; }
    DeviceDescriptor Device() const { return m_forwardComputeDevice; }
    const std::unordered_map<Variable, ValuePtr>& SavedForwardPropValues() const { return m_savedForwardPropValues; }

protected:
    FunctionPtr m_function;
    DeviceDescriptor m_forwardComputeDevice;
    std::unordered_map<Variable, ValuePtr> m_savedForwardPropValues;
};

enum class ModelFormat
{
    CNTKv2,
    ONNX, ///< Out of scope: it throws.
};

/// What a clone does with parameters and constants.
enum class ParameterCloningMethod
{
    Share,
    Clone,
    Freeze, ///< Copies them as constants.
    Invalid,
};

/// Makes a program's own function again from its operands, its name and what its Serialize returned.
using UDFDeserializeCallback =
    std::function<FunctionPtr(const std::vector<Variable>&, const std::wstring&, const Dictionary&)>;
using UDFDeserializeCallbackPtr = std::shared_ptr<UDFDeserializeCallback>;

/// Operators return a composite, whose RootFunction() is the primitive that they added. Several threads may run a
/// graph, or clones that share its parameters, at once, as long as none changes it.
///
/// For an operator of your own, override InferOutputs, the protected Forward and, for gradients, Backward.
class CNTK_API Function : public std::enable_shared_from_this<Function>, public IDictionarySerializable
{
public:
    static const int MaxNumOutputs = 64;

    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;
    ~Function() override;

    // Running.

    /// Computes the variables that are the keys of `outputs`: into the given Value, or into a new one where it is null.
    /// Naming outputs to retain turns on training behaviour, such as dropout, and returns the state for Backward.
    BackPropStatePtr Forward(const std::unordered_map<Variable, ValuePtr>& arguments,
                             std::unordered_map<Variable, ValuePtr>& outputs,
                             const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                             const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {},
                             const std::unordered_set<Variable>& inputsToExcludeGradientsFor = {});

    // So that `Forward({}, ...)` is not taken for the protected overload.
    BackPropStatePtr Forward(std::initializer_list<std::pair<const Variable, ValuePtr>> arguments,
                             std::unordered_map<Variable, ValuePtr>& outputs,
                             const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                             const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {},
                             const std::unordered_set<Variable>& inputsToExcludeGradientsFor = {})
    {
        return Forward(std::unordered_map<Variable, ValuePtr>(arguments), outputs, computeDevice,
                       outputsToRetainBackwardStateFor, inputsToExcludeGradientsFor);
    }

    /// Turns gradients of the retained outputs into gradients of inputs and parameters, which are filled like outputs.
    virtual void Backward(const BackPropStatePtr& state,
                          const std::unordered_map<Variable, ValuePtr>& rootGradientValues,
                          std::unordered_map<Variable, ValuePtr>& backPropagatedGradientValuesForInputs);

    /// Forward for inference.
    void Evaluate(const std::unordered_map<Variable, ValuePtr>& arguments,
                  std::unordered_map<Variable, ValuePtr>& outputs,
                  const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// Forward and Backward, for the sum of all elements of `gradientRoot`, or else of the only output.
    void Gradients(const std::unordered_map<Variable, ValuePtr>& arguments, const Variable& gradientRoot,
                   std::unordered_map<Variable, ValuePtr>& gradients,
                   std::unordered_map<Variable, ValuePtr>& outputsToEvaluate,
                   const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    void Gradients(const std::unordered_map<Variable, ValuePtr>& arguments,
                   std::unordered_map<Variable, ValuePtr>& gradients,
                   std::unordered_map<Variable, ValuePtr>& outputsToEvaluate,
                   const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    void Gradients(const std::unordered_map<Variable, ValuePtr>& arguments,
                   std::unordered_map<Variable, ValuePtr>& gradients,
                   const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// Prints nothing, as in CNTK while node timing is off.
    virtual void PrintNodeTiming() {}

    // Inspecting.

    virtual const std::wstring& OpName() const;
    const std::wstring& Name() const { return m_name; }
    const std::wstring& Uid() const { return m_uid; }
    const Dictionary& Attributes() const { return m_attributes; }
    std::wstring AsString(bool doNotInferOutputs = true) const;

    FunctionPtr RootFunction() const;
    bool IsComposite() const { return m_rootFunction != nullptr; }
    bool IsPrimitive() const { return !IsComposite(); }

    /// A block is a primitive with a graph inside, whose placeholders stand for some of the block's operands.
    bool IsBlock() const;
    FunctionPtr BlockRoot() const;
    std::vector<std::pair<Variable, Variable>> BlockArgumentsMapping() const;

    /// The operands of a primitive, or the leaves of a composite. Python's order swaps those of products and gathers.
    std::vector<Variable> Inputs(bool pythonOperandOrder = false) const;
    std::vector<Variable> Arguments(bool rowMajor = false) const;
    std::vector<Variable> Placeholders() const;
    std::vector<Parameter> Parameters() const;
    std::vector<Constant> Constants() const;

    std::vector<Variable> Outputs() const;

    /// Throws unless there is exactly one.
    Variable Output() const;

    /// Calls `functor` once with each primitive, from the root on.
    template <typename FunctionType>
    void PreorderTraverse(const FunctionType& functor, bool traverseInsideBlockFunction = false)
    {
        PreorderTraverseFunctions(RootFunction(), std::cref(functor), traverseInsideBlockFunction);
    }

    /// Null if no primitive has the name. Throws if several have.
    FunctionPtr FindByName(const std::wstring& name, bool nestedSearchInsideBlockFunction = false);
    std::vector<FunctionPtr> FindAllWithName(const std::wstring& name, bool nestedSearchInsideBlockFunction = false);

    // Changing.

    /// Throws if there already is a name.
    void SetName(const std::wstring& name);

    /// Sets the root's "dropoutRate" or "rngSeed". The next run compiles the graph again.
    void SetAttribute(const std::wstring& name, const DictionaryValue& value);

    /// For the program's own notes. They are cloned and saved with a primitive.
    Dictionary& GetCustomAttributes();
    void ResetCustomAttributes();

    /// These change the graph in place, and return it. If they throw, it is as it was.
    FunctionPtr ReplacePlaceholders(const std::unordered_map<Variable, Variable>& placeholderReplacements);
    FunctionPtr ReplacePlaceholder(const Variable& placeholderReplacement);

    // Copying.

    /// A copy of the graph with inputs of its own, in which the keys of `replacements` have become their values.
    FunctionPtr Clone(ParameterCloningMethod parameterCloneMethod = ParameterCloningMethod::Clone,
                      const std::unordered_map<Variable, Variable>& replacements = {}) const;

    /// A copy in which every block has been replaced by what is inside.
    FunctionPtr CloneFlattened(ParameterCloningMethod parameterCloneMethod = ParameterCloningMethod::Share) const;

    /// The same primitive on other operands. A function of your own must override it to be cloned.
    virtual FunctionPtr Clone(const std::vector<Variable>& clonedInputs);

    // Storing, in CNTK's V2 format.

    /// Makes missing folders. The file is replaced in one step, so a failure leaves the old one.
    void Save(const std::wstring& filepath, ModelFormat format = ModelFormat::CNTKv2,
              bool useExternalFilesToStoreParameters = false);
    void Save(std::vector<unsigned char>& vectorBuf);

    static FunctionPtr Load(const std::wstring& filepath,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                            ModelFormat format = ModelFormat::CNTKv2);
    static FunctionPtr Load(const char* buffer, size_t length,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    static FunctionPtr Load(std::istream& inputStream,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// These copy the values and seeds of a saved graph into this one. If their leaves or outputs differ, they throw
    /// and change nothing.
    void Restore(const std::wstring& filepath);
    virtual void RestoreFromCheckpoint(const Dictionary& dictionary);

    /// A composite gives its whole graph. A function of your own gives its state, by default its attributes.
    Dictionary Serialize() const override { return Attributes(); }
    size_t CurrentVersion() const override;
    static FunctionPtr Deserialize(const Dictionary& dictionary,
                                   const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    /// The names of CNTK 2.0's previews.
    void SaveModel(const std::wstring& filepath) { Save(filepath); }
    void RestoreModel(const std::wstring& filepath) { Restore(filepath); }
    template <typename... Source>
    static FunctionPtr LoadModel(Source&&... source)
    {
        return Load(std::forward<Source>(source)...);
    }

    // Functions of your own. A model can only name those that the program has registered, in either way.

    static void RegisterUDFDeserializeCallback(const std::wstring& uniqueOpName,
                                               const UDFDeserializeCallback& deserializer);
    static UDFDeserializeCallbackPtr GetUDFDeserializeCallback(const std::wstring& uniqueOpName);

    /// The library `moduleName`.so must export
    /// `extern "C" Function* factoryMethodName(const Variable*, size_t, const Dictionary*, const wchar_t* name)`.
    static void RegisterNativeUserFunction(const std::wstring& uniqueOpId, const std::wstring& moduleName,
                                           const std::wstring& factoryMethodName);
    static FunctionPtr NativeUserFunction(const std::wstring& opId, const std::vector<Variable>& operands,
                                          const Dictionary& functionConfig,
                                          const std::wstring& userFunctionInstanceName = L"");

protected:
    Function(const std::vector<Variable>& inputs, const Dictionary& functionConfig, const std::wstring& name = L"");
    Function(const std::vector<Variable>& inputs, const std::wstring& name = L"");

    /// Adds an OutputVariable for each output. It runs again when placeholders are replaced.
    virtual void InferOutputs(std::vector<Variable>& outputs) = 0;

    /// Gives each key of `outputs` its Value. What it returns is passed to Backward.
    virtual BackPropStatePtr Forward(const std::vector<ValuePtr>& inputValues,
                                     std::unordered_map<Variable, ValuePtr>& outputs,
                                     const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                                     const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {}) = 0;

    virtual void OnPlaceholdersReplaced(const std::unordered_map<Variable, Variable>& placeholderReplacements,
                                        std::unordered_set<Variable>& replacedPlaceholders);

    /// Saved with the function, for CNTK to load it by. By default, what RegisterNativeUserFunction was given.
    virtual std::wstring ModuleName() const;
    virtual std::wstring DeserializeMethodName() const;

    static bool IsArgument(const Variable& var) { return !var.IsParameter() && !var.IsConstant(); }
    static void PreorderTraverseFunctions(const FunctionPtr& rootFunction,
                                          const std::function<void(const FunctionPtr&)>& functor,
                                          bool traverseInsideBlockFunction = false);

    /// The outputs, without a hold on this function.
    std::vector<Variable>& RawOutputs() const;

private:
    friend struct lockstep::Access;
    friend class lockstep::BuiltInFunction;

    Function(std::vector<Variable> inputs, Dictionary attributes, FunctionPtr rootFunction, std::wstring name,
             const std::wstring& uidPrefix);

    std::vector<Variable> m_inputs;
    mutable std::vector<Variable> m_outputs; // Empty until they are first asked for.
    mutable bool m_isInferring = false;
    Dictionary m_attributes;
    FunctionPtr m_rootFunction;
    std::wstring m_name;
    std::wstring m_uid;
    mutable std::weak_ptr<lockstep::Anchor> m_anchor;
    std::weak_ptr<lockstep::Loop> m_loop;
};

/// The whole graph that ends in `rootFunction`.
CNTK_API FunctionPtr AsComposite(const FunctionPtr& rootFunction, const std::wstring& name = L"");

/// A function whose outputs are `operands`.
CNTK_API FunctionPtr Combine(const std::vector<Variable>& operands, const std::wstring& name = L"");

/// Wraps a graph as one primitive. Each of its arguments must be a placeholder, which `argumentsMap` pairs with an
/// operand. The graph belongs to the block from then on.
CNTK_API FunctionPtr AsBlock(FunctionPtr&& composite, const std::vector<std::pair<Variable, Variable>>& argumentsMap,
                             const std::wstring& blockOpName, const std::wstring& blockName = L"");
CNTK_API FunctionPtr AsBlock(FunctionPtr&& composite, const std::vector<std::pair<Variable, Variable>>& argumentsMap,
                             Dictionary&& attributes, const std::wstring& blockOpName, const std::wstring& blockName);

/// The operand under another name.
CNTK_API FunctionPtr Alias(const Variable& operand, const std::wstring& name = L"");

/// Gives `operand`, and stores it in the parameter or constant `ref` once the pass, with its Backward, is over.
CNTK_API FunctionPtr Assign(const Variable& ref, const Variable& operand, const std::wstring& name = L"");

/// The last static axis becomes the batch axis, and the other way round. Each minibatch size is compiled separately.
CNTK_API FunctionPtr ToBatch(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr UnpackBatch(const Variable& operand, const std::wstring& name = L"");

namespace Internal
{
CNTK_API bool IsNativeUserFunctionRegistered(const std::wstring& uniqueOpName);

/// Whether two graphs have the same operators, names, shapes and wiring.
CNTK_API bool AreEquivalent(const FunctionPtr& f1, const FunctionPtr& f2);
CNTK_API bool AreEquivalent(const Variable& v1, const Variable& v2, bool allowParameterAndConstantsEquivalence = false);

/// Not supported yet.
CNTK_API void SaveAsLegacyModel(const FunctionPtr& rootFunction, const std::wstring& modelFile);
} // namespace Internal
} // namespace CNTK
