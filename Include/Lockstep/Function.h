// A node of a graph (primitive) or a whole graph (composite), and how to run, copy and store it.
#pragma once

#include "Lockstep/Value.h"

namespace CNTK
{
/// Holds what a call of Function::Forward keeps for the matching Backward.
class CNTK_API BackPropState : public std::enable_shared_from_this<BackPropState>
{
public:
    /// Creates the state that a user-defined function's Forward returns, with any values that its Backward will need.
    BackPropState(const FunctionPtr& function, const DeviceDescriptor& computeDevice,
                  const std::unordered_map<Variable, ValuePtr>& forwardPropValuesToSave = {})
        : m_function(function), m_forwardComputeDevice(computeDevice), m_savedForwardPropValues(forwardPropValuesToSave)
    {
    }

    virtual ~BackPropState() = default;

    /// Returns the function whose Forward created this state.
    FunctionPtr Function() const { return m_function; }

    /// Returns the device on which Forward ran.
    DeviceDescriptor Device() const { return m_forwardComputeDevice; }

    /// Returns the values given to the constructor.
    const std::unordered_map<Variable, ValuePtr>& SavedForwardPropValues() const { return m_savedForwardPropValues; }

protected:
    FunctionPtr m_function;
    DeviceDescriptor m_forwardComputeDevice;
    std::unordered_map<Variable, ValuePtr> m_savedForwardPropValues;
};

/// The file format of a model.
enum class ModelFormat
{
    CNTKv2, ///< CNTK's protobuf format. Loading also accepts V1 models.
    ONNX,   ///< ONNX. Saving exports the model for inference, and loading imports one that can be trained.
};

/// What Function::Clone does with parameters and constants.
enum class ParameterCloningMethod
{
    Share,   ///< The clone uses the same variables as the original.
    Clone,   ///< The clone gets independent copies.
    Freeze,  ///< The clone gets copies as constants, which cannot be trained.
    Invalid, ///< Makes Clone throw.
};

/// Recreates a user-defined function from its operands, its name and the dictionary that its Serialize returned.
using UDFDeserializeCallback =
    std::function<FunctionPtr(const std::vector<Variable>&, const std::wstring&, const Dictionary&)>;
using UDFDeserializeCallbackPtr = std::shared_ptr<UDFDeserializeCallback>;

/// A single node of a graph (a primitive) or a whole graph (a composite). Operators return a composite, whose
/// RootFunction() is the primitive that they added. Several threads may run a graph, or clones that share its
/// parameters, at once, as long as no thread changes it.
///
/// To define your own operator, override InferOutputs, the protected Forward and, for gradients, Backward.
class CNTK_API Function : public std::enable_shared_from_this<Function>, public IDictionarySerializable
{
public:
    /// CNTK's limit on the outputs of a function. Lockstep applies it only to the stand-ins of LoadForInspection.
    static const int MaxNumOutputs = 64;

    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;
    ~Function() override;

    // Running.

    /// Computes the variables that are the keys of `outputs`, given a value in `arguments` for each input that they
    /// depend on. Each result is written into the Value in the map, or into a new Value where the entry is null.
    ///
    /// If `outputsToRetainBackwardStateFor` names any outputs, the graph runs in training mode (with dropout, for
    /// example) and the state for Backward is returned; otherwise the result is null. Backward cannot compute gradients
    /// for the variables in `inputsToExcludeGradientsFor`.
    BackPropStatePtr Forward(const std::unordered_map<Variable, ValuePtr>& arguments,
                             std::unordered_map<Variable, ValuePtr>& outputs,
                             const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                             const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {},
                             const std::unordered_set<Variable>& inputsToExcludeGradientsFor = {});

    /// This is the same as the overload above. It exists so that `Forward({}, ...)` does not select the protected
    /// overload.
    BackPropStatePtr Forward(std::initializer_list<std::pair<const Variable, ValuePtr>> arguments,
                             std::unordered_map<Variable, ValuePtr>& outputs,
                             const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                             const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {},
                             const std::unordered_set<Variable>& inputsToExcludeGradientsFor = {})
    {
        return Forward(std::unordered_map<Variable, ValuePtr>(arguments), outputs, computeDevice,
                       outputsToRetainBackwardStateFor, inputsToExcludeGradientsFor);
    }

    /// Back-propagates `rootGradientValues`, the gradients of the outputs that Forward retained, to the inputs and
    /// parameters that are keys of the last map. That map is filled as Forward fills `outputs`. `state` must come from
    /// this function's Forward, and the parameters must not have changed since; otherwise the call throws.
    virtual void Backward(const BackPropStatePtr& state,
                          const std::unordered_map<Variable, ValuePtr>& rootGradientValues,
                          std::unordered_map<Variable, ValuePtr>& backPropagatedGradientValuesForInputs);

    /// Runs Forward in inference mode, keeping no state for Backward.
    void Evaluate(const std::unordered_map<Variable, ValuePtr>& arguments,
                  std::unordered_map<Variable, ValuePtr>& outputs,
                  const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// Runs Forward and Backward to differentiate the sum of all elements of `gradientRoot`, or of the only output. The
    /// keys of `gradients` are the variables to differentiate by, and those of `outputsToEvaluate` are further
    /// variables to compute. Both maps are filled as Forward fills `outputs`.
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

    /// Prints nothing. Operators are fused, so they have no individual timings.
    virtual void PrintNodeTiming() {}

    // Inspecting.

    /// Returns the name of the operator, such as "Plus". A user-defined function must override it to be saved and
    /// loaded.
    virtual const std::wstring& OpName() const;

    /// Returns the name that the program gave this function, which may be empty and need not be unique.
    const std::wstring& Name() const;

    /// Returns the identifier that was generated for this function, or loaded with it.
    const std::wstring& Uid() const;

    /// Returns the operator's settings, such as an axis or a dropout rate.
    const Dictionary& Attributes() const;

    /// Describes the operator, arguments and outputs. With `doNotInferOutputs`, outputs not yet inferred show as
    /// "Unknown".
    std::wstring AsString(bool doNotInferOutputs = true) const;

    /// Returns the primitive that computes a composite's outputs. A primitive returns itself.
    FunctionPtr RootFunction() const;

    /// Returns whether this is a whole graph.
    bool IsComposite() const;

    /// Returns whether this is a single node, which may be a block or a user-defined function.
    bool IsPrimitive() const { return !IsComposite(); }

    /// Returns whether this is a block: a primitive with a graph inside. For the result of AsBlock, ask its
    /// RootFunction().
    bool IsBlock() const;

    /// Returns the root of the graph inside a block. Throws std::invalid_argument if this is not a block.
    FunctionPtr BlockRoot() const;

    /// Pairs each placeholder inside a block with the operand that it stands for. Throws if this is not a block.
    std::vector<std::pair<Variable, Variable>> BlockArgumentsMapping() const;

    /// Returns the operands of a primitive, or all leaves of a composite: inputs, placeholders, parameters and
    /// constants. `pythonOperandOrder` swaps the two operands of matrix products and gathers, as CNTK's Python API
    /// does.
    std::vector<Variable> Inputs(bool pythonOperandOrder = false) const;

    /// Returns the distinct Inputs(rowMajor) that are neither parameters nor constants, and so must be given values.
    std::vector<Variable> Arguments(bool rowMajor = false) const;

    /// Returns the distinct placeholders among Inputs().
    std::vector<Variable> Placeholders() const;

    /// Returns the distinct parameters among Inputs(), for example to give them to a learner.
    std::vector<Parameter> Parameters() const;

    /// Returns the distinct constants among Inputs().
    std::vector<Constant> Constants() const;

    /// Returns the variables that this function computes. Each of them keeps the graph alive.
    std::vector<Variable> Outputs() const;

    /// Returns the only output. Throws std::runtime_error if there are several.
    Variable Output() const;

    /// Calls `functor(const FunctionPtr&)` once for each primitive, depth first from the root. The graphs inside blocks
    /// are visited only with `traverseInsideBlockFunction`.
    template <typename FunctionType>
    void PreorderTraverse(const FunctionType& functor, bool traverseInsideBlockFunction = false)
    {
        PreorderTraverseFunctions(RootFunction(), std::cref(functor), traverseInsideBlockFunction);
    }

    /// Returns the primitive with this name, or null if there is none. Throws std::runtime_error if there are several.
    FunctionPtr FindByName(const std::wstring& name, bool nestedSearchInsideBlockFunction = false);

    /// Returns all primitives with this name, in the order of PreorderTraverse.
    std::vector<FunctionPtr> FindAllWithName(const std::wstring& name, bool nestedSearchInsideBlockFunction = false);

    // Changing.

    /// Names an unnamed function. Throws std::invalid_argument if it has a name, unless renaming has been allowed.
    void SetName(const std::wstring& name);

    /// Sets the root's "dropoutRate" or "rngSeed", and throws std::logic_error for any other name. The next run
    /// compiles the graph again.
    void SetAttribute(const std::wstring& name, const DictionaryValue& value);

    /// Returns a dictionary for the program's own data. A primitive's dictionary is cloned and saved with it.
    Dictionary& GetCustomAttributes();

    /// Empties the dictionary that GetCustomAttributes returns.
    void ResetCustomAttributes();

    /// Replaces each key, which must be a placeholder of this graph, with its value, and infers the shapes again.
    /// Changes the graph in place and returns it. If the call throws, the graph is unchanged.
    FunctionPtr ReplacePlaceholders(const std::unordered_map<Variable, Variable>& placeholderReplacements);

    /// Works like ReplacePlaceholders for a graph with exactly one placeholder.
    FunctionPtr ReplacePlaceholder(const Variable& placeholderReplacement);

    // Copying.

    /// Returns a copy of a composite in which each key of `replacements` is replaced by its value. The copy has new
    /// input variables, so look them up with its Arguments().
    FunctionPtr Clone(ParameterCloningMethod parameterCloneMethod = ParameterCloningMethod::Clone,
                      const std::unordered_map<Variable, Variable>& replacements = {}) const;

    /// Returns a copy of a composite in which every block is replaced by the graph inside it.
    FunctionPtr CloneFlattened(ParameterCloningMethod parameterCloneMethod = ParameterCloningMethod::Share) const;

    /// Returns the same primitive applied to other operands. A user-defined function must override it to be cloned.
    virtual FunctionPtr Clone(const std::vector<Variable>& clonedInputs);

    // Storing.

    /// Writes the graph and its values to a file, creating missing folders. The file is replaced atomically, so a
    /// failure leaves the old one. No other rank is involved. With ONNX, the last argument puts the weights in a file
    /// beside the model, as is done anyway when they exceed ONNX's limit of 2 GiB. It is ignored for CNTK's format.
    void Save(const std::wstring& filepath, ModelFormat format = ModelFormat::CNTKv2,
              bool useExternalFilesToStoreParameters = false);

    /// Replaces the contents of `vectorBuf` with the bytes of the model file.
    void Save(std::vector<unsigned char>& vectorBuf);

    /// Reads a model in CNTK's V2 or V1 format from a file, a buffer or a stream, and puts its values on
    /// `computeDevice`. Throws if the model is malformed, or has a user-defined function that is not registered.
    /// With ModelFormat::ONNX, the file is an ONNX model.
    static FunctionPtr Load(const std::wstring& filepath,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                            ModelFormat format = ModelFormat::CNTKv2);
    static FunctionPtr Load(const char* buffer, size_t length,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    static FunctionPtr Load(std::istream& inputStream,
                            const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// Copies the values and random seeds of a saved model into this graph. If the leaves or outputs of the two graphs
    /// differ, it throws and changes nothing.
    void Restore(const std::wstring& filepath);

    /// Works like Restore, from a dictionary that Serialize returned.
    virtual void RestoreFromCheckpoint(const Dictionary& dictionary);

    /// Returns a composite's whole graph with its values. A user-defined function returns the state to save with it,
    /// which by default is its attributes.
    Dictionary Serialize() const override { return Attributes(); }

    /// Returns the version of the format that Serialize writes.
    size_t CurrentVersion() const override;

    /// Rebuilds a graph from what a composite's Serialize returned, with copies of the values on `device`.
    static FunctionPtr Deserialize(const Dictionary& dictionary,
                                   const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    /// This is the name that CNTK 2.0's previews had for Save.
    void SaveModel(const std::wstring& filepath) { Save(filepath); }

    /// This is the name that CNTK 2.0's previews had for Restore.
    void RestoreModel(const std::wstring& filepath) { Restore(filepath); }

    /// This is the name that CNTK 2.0's previews had for Load.
    template <typename... Source>
    static FunctionPtr LoadModel(Source&&... source)
    {
        return Load(std::forward<Source>(source)...);
    }

    // User-defined functions. A model can be loaded only if the program has registered each one that it uses.

    /// Tells Load how to recreate the functions whose OpName() is `uniqueOpName`. Throws if the name is already
    /// registered.
    static void RegisterUDFDeserializeCallback(const std::wstring& uniqueOpName,
                                               const UDFDeserializeCallback& deserializer);

    /// Returns the callback registered under this name, or null if there is none.
    static UDFDeserializeCallbackPtr GetUDFDeserializeCallback(const std::wstring& uniqueOpName);

    /// Loads the library `moduleName`.so and registers its factory for NativeUserFunction and Load. Throws if the
    /// factory is not found or `uniqueOpId` is already registered. The factory must return a new object, and be
    /// declared as
    ///
    /// `extern "C" Function* factoryMethodName(const Variable*, size_t, const Dictionary*, const wchar_t* name)`.
    static void RegisterNativeUserFunction(const std::wstring& uniqueOpId, const std::wstring& moduleName,
                                           const std::wstring& factoryMethodName);

    /// Applies the function registered as `opId` to `operands`, passing `functionConfig` to its factory. Throws
    /// std::invalid_argument if `opId` is not registered.
    static FunctionPtr NativeUserFunction(const std::wstring& opId, const std::vector<Variable>& operands,
                                          const Dictionary& functionConfig,
                                          const std::wstring& userFunctionInstanceName = L"");

protected:
    /// Starts a user-defined function with the operands `inputs`. `functionConfig` becomes its Attributes().
    Function(const std::vector<Variable>& inputs, const Dictionary& functionConfig, const std::wstring& name = L"");
    Function(const std::vector<Variable>& inputs, const std::wstring& name = L"");

    /// Must append an OutputVariable to `outputs` for each output. It is called again when placeholders are replaced.
    virtual void InferOutputs(std::vector<Variable>& outputs) = 0;

    /// Must give each key of `outputs` its Value, computed from `inputValues`, which are in the order of the operands.
    /// The returned state is passed to Backward.
    virtual BackPropStatePtr Forward(const std::vector<ValuePtr>& inputValues,
                                     std::unordered_map<Variable, ValuePtr>& outputs,
                                     const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                                     const std::unordered_set<Variable>& outputsToRetainBackwardStateFor = {}) = 0;

    /// This is called on each primitive of a graph after ReplacePlaceholders has changed the graph. The default does
    /// nothing.
    virtual void OnPlaceholdersReplaced(const std::unordered_map<Variable, Variable>& placeholderReplacements,
                                        std::unordered_set<Variable>& replacedPlaceholders);

    /// Returns the library name that is saved for CNTK to load this function from. By default, it is the registered
    /// one.
    virtual std::wstring ModuleName() const;

    /// Returns the factory name that is saved together with ModuleName(). By default, it is the registered one.
    virtual std::wstring DeserializeMethodName() const;

    /// Returns whether `var` is neither a parameter nor a constant.
    static bool IsArgument(const Variable& var) { return !var.IsParameter() && !var.IsConstant(); }

    /// Works like PreorderTraverse, starting at `rootFunction`.
    static void PreorderTraverseFunctions(const FunctionPtr& rootFunction,
                                          const std::function<void(const FunctionPtr&)>& functor,
                                          bool traverseInsideBlockFunction = false);

    /// Returns the stored outputs, inferring them first if necessary. Unlike Outputs(), they do not keep this function
    /// alive.
    std::vector<Variable>& RawOutputs() const;

private:
    friend struct lockstep::FunctionImpl;
    friend class lockstep::BuiltInFunction;

    Function(std::vector<Variable> inputs, Dictionary attributes, FunctionPtr rootFunction, std::wstring name,
             const std::wstring& uidPrefix);

    std::unique_ptr<lockstep::FunctionImpl> m_impl;
};

/// Returns the whole graph that ends in `rootFunction`. A composite is returned as it is, without taking `name`.
CNTK_API FunctionPtr AsComposite(const FunctionPtr& rootFunction, const std::wstring& name = L"");

/// Returns a function whose outputs are `operands`, so that several graphs can be run or saved as one.
CNTK_API FunctionPtr Combine(const std::vector<Variable>& operands, const std::wstring& name = L"");

/// Wraps a graph as one primitive whose OpName() is `blockOpName`. Each argument of the graph must be a placeholder,
/// which `argumentsMap` pairs with the operand that it stands for. The block takes over the graph and changes it.
CNTK_API FunctionPtr AsBlock(FunctionPtr&& composite, const std::vector<std::pair<Variable, Variable>>& argumentsMap,
                             const std::wstring& blockOpName, const std::wstring& blockName = L"");
CNTK_API FunctionPtr AsBlock(FunctionPtr&& composite, const std::vector<std::pair<Variable, Variable>>& argumentsMap,
                             Dictionary&& attributes, const std::wstring& blockOpName, const std::wstring& blockName);

/// Returns the operand unchanged, under another name.
CNTK_API FunctionPtr Alias(const Variable& operand, const std::wstring& name = L"");

/// Gives `operand`, and stores it in the parameter or constant `ref` after the pass, including its Backward, has ended.
/// Both must have the same shape and no dynamic axes.
CNTK_API FunctionPtr Assign(const Variable& ref, const Variable& operand, const std::wstring& name = L"");

/// Turns the last static axis of an operand without dynamic axes into the batch axis.
CNTK_API FunctionPtr ToBatch(const Variable& operand, const std::wstring& name = L"");

/// Turns the batch axis into a last static axis with a free dimension. The operand must not have a sequence axis. The
/// graph is compiled separately for each minibatch size.
CNTK_API FunctionPtr UnpackBatch(const Variable& operand, const std::wstring& name = L"");

namespace Internal
{
/// Returns whether Function::RegisterNativeUserFunction has registered this name.
CNTK_API bool IsNativeUserFunctionRegistered(const std::wstring& uniqueOpName);

/// Returns whether two graphs have the same operators, attributes, names, shapes and connections. Values are not
/// compared.
CNTK_API bool AreEquivalent(const FunctionPtr& f1, const FunctionPtr& f2);

/// Returns whether two variables have the same kind, name, type, shape and kinds of dynamic axes. With the flag, a
/// parameter may match a constant.
CNTK_API bool AreEquivalent(const Variable& v1, const Variable& v2, bool allowParameterAndConstantsEquivalence = false);

/// Always throws, because saving in CNTK's V1 format is not supported.
CNTK_API void SaveAsLegacyModel(const FunctionPtr& rootFunction, const std::wstring& modelFile);
} // namespace Internal
} // namespace CNTK
