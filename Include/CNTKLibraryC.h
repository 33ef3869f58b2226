// CNTK 2.7's C interface, which loads a model and evaluates it on one sequence at a time. Builds as C99 and as C++.
#pragma once

// NOLINTBEGIN(modernize-use-using, modernize-avoid-c-arrays, readability-identifier-naming): this is C
#include <stdbool.h>
#include <stdint.h>

#define CNTK_API __attribute__((visibility("default")))

#define CNTK_SUCCESS 0                 ///< The call succeeded.
#define CNTK_ERROR_INVALID_HANDLE (-1) ///< The model is null.
#define CNTK_ERROR_NULL_POINTER (-2)   ///< Another pointer that the call needs is null.
#define CNTK_ERROR_INTERNAL_ERROR (-3) ///< The call failed for the reason that the description gives.
#define CNTK_ERROR_INVALID_INPUT (-4)  ///< No call returns this, as in CNTK.

#define CNTK_INVALID_MODEL_HANDLE 0           ///< The handle that a failed load leaves.
#define CNTK_STATUSCODE_DescriptionSize 4096U ///< The room for a description, including its final zero.

#ifdef __cplusplus
extern "C"
{
#endif

    /// The result of a call.
    typedef struct CNTK_StatusCode
    {
        int32_t value;                                     ///< CNTK_SUCCESS, or one of the errors.
        char description[CNTK_STATUSCODE_DescriptionSize]; ///< What went wrong, in UTF-8.
    } CNTK_StatusCode;

    /// A loaded model, with its device and its recurrent state.
    typedef void* CNTK_ModelHandle;

    /// The kinds of device.
    typedef enum CNTK_DeviceKind
    {
        CNTK_DeviceKind_CPU,
        CNTK_DeviceKind_GPU,
    } CNTK_DeviceKind;

    /// Identifies the CPU or one GPU.
    typedef struct CNTK_DeviceDescriptor
    {
        CNTK_DeviceKind kind; ///< Whether it is the CPU or a GPU.
        uint32_t id;          ///< The number of a GPU, or 0 for the CPU.
    } CNTK_DeviceDescriptor;

    /// What a clone gets for the parameters of its original: the same ones, copies, or constant copies.
    typedef enum CNTK_ParameterCloningMethod
    {
        CNTK_ModelParameterShare,
        CNTK_ModelParameterClone,
        CNTK_ModelParameterFreeze,
    } CNTK_ParameterCloningMethod;

    /// The dimensions of a tensor. The first one varies fastest.
    typedef struct CNTK_Shape
    {
        uint32_t*
            value;     ///< The dimensions. In a variable's shape, 0xFFFFFFFD stands for a size that each call chooses.
        uint32_t size; ///< How many there are.
    } CNTK_Shape;

    /// An argument or an output of a model.
    typedef struct CNTK_Variable
    {
        char* name;       ///< Its name, in UTF-8.
        CNTK_Shape shape; ///< The shape of one sample.
    } CNTK_Variable;

    /// A dense tensor in the CPU's memory.
    typedef struct CNTK_Value
    {
        CNTK_Shape shape; ///< The shape of a sample, followed by the lengths of the dynamic axes.
        float* data;      ///< The elements.
    } CNTK_Value;

    /// Returns an array of the GPUs, followed by the CPU. Free it with CNTK_ReleaseArray.
    CNTK_API CNTK_StatusCode CNTK_AllDevices(CNTK_DeviceDescriptor** devices, uint32_t* size);

    /// Returns the default device, which from then on cannot be changed.
    CNTK_API CNTK_StatusCode CNTK_DefaultDevice(CNTK_DeviceDescriptor* device);

    /// Loads a model onto `device`, or onto the CPU if that is null. Free it with CNTK_ReleaseModel.
    CNTK_API CNTK_StatusCode CNTK_LoadModel(const char* modelFilePath, const CNTK_DeviceDescriptor* device,
                                            CNTK_ModelHandle* model);

    /// Makes a model with a recurrent state of its own. With `flattened`, blocks are replaced by their contents.
    CNTK_API CNTK_StatusCode CNTK_CloneModel(CNTK_ModelHandle model, CNTK_ParameterCloningMethod method, bool flattened,
                                             CNTK_ModelHandle* cloned);

    /// Frees a model. Its clones stay valid.
    CNTK_API void CNTK_ReleaseModel(CNTK_ModelHandle model);

    /// Returns an array of the model's arguments. Free each with CNTK_CleanVariable, and then all with
    /// CNTK_ReleaseArray.
    CNTK_API CNTK_StatusCode CNTK_GetModelArgumentsInfo(CNTK_ModelHandle model, CNTK_Variable** arguments,
                                                        uint32_t* numArguments);

    /// Returns an array of the model's outputs, which is freed like that of its arguments.
    CNTK_API CNTK_StatusCode CNTK_GetModelOutputsInfo(CNTK_ModelHandle model, CNTK_Variable** outputs,
                                                      uint32_t* numOutputs);

    /// Evaluates one sequence, or a batch if the arguments have no sequence axis. Variables are matched by name. An
    /// input whose reset flag is false continues the sequence of the previous call. If `*outputValues` is null, it
    /// receives a new array: free each value with CNTK_CleanValue, and then all with CNTK_ReleaseArray. Otherwise the
    /// results are written to its values, which must have their sizes.
    CNTK_API CNTK_StatusCode CNTK_EvaluateSequence(CNTK_ModelHandle model, const CNTK_Variable* inputs,
                                                   const CNTK_Value* inputValues, const bool* inputResetFlags,
                                                   uint32_t numInputs, const CNTK_Variable* outputs,
                                                   uint32_t numOutputs, CNTK_Value** outputValues);

    /// Frees an array that the library returned, but not what its elements point to.
    CNTK_API void CNTK_ReleaseArray(void* array);

    /// Frees the name and the shape of a variable that the library returned.
    CNTK_API void CNTK_CleanVariable(CNTK_Variable* variable);

    /// Frees the elements and the shape of a value that the library returned.
    CNTK_API void CNTK_CleanValue(CNTK_Value* value);

    /// Frees the dimensions of a shape that the library returned.
    CNTK_API void CNTK_CleanShape(CNTK_Shape* shape);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, modernize-avoid-c-arrays, readability-identifier-naming)
