// The functions of the C interface, and the memory that they hand out. No exception leaves this file.
#include "CNTKLibraryC.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "CInterface/LoadedModel.h"
#include "CInterface/Pointers.h"
#include "Tensor/Elements.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

using namespace CNTK;
using namespace lockstep;

namespace
{
const LoadedModel& ModelOf(CNTK_ModelHandle handle)
{
    return Required(static_cast<LoadedModel*>(handle), "model", CNTK_ERROR_INVALID_HANDLE);
}

// A long description is cut between two characters, so that it stays valid UTF-8.
CNTK_StatusCode Status(int32_t code, std::string_view description)
{
    CNTK_StatusCode status{code, {}};
    size_t length = std::min(description.size(), sizeof status.description - 1);
    while (length > 0 && length < description.size() && (description[length] & 0xC0) == 0x80)
        --length;
    description.copy(status.description, length);
    return status;
}

CNTK_StatusCode StatusOf(const auto& action)
{
    try
    {
        action();
        return Status(CNTK_SUCCESS, "");
    }
    catch (const NullPointer& error)
    {
        return Status(error.code, error.what());
    }
    catch (const std::exception& error)
    {
        return Status(CNTK_ERROR_INTERNAL_ERROR, error.what());
    }
    catch (...)
    {
        return Status(CNTK_ERROR_INTERNAL_ERROR, "a user function threw something other than a std::exception");
    }
}

// The array is zeroed, and is freed by CNTK_ReleaseArray.
template <typename T>
T* NewArray(size_t count)
{
    void* array = std::calloc(std::max<size_t>(count, 1), sizeof(T));
    if (!array)
        throw std::bad_alloc();
    return static_cast<T*>(array);
}

// Calls `fill` with each element and its index. If that throws, nothing leaks.
template <typename T>
T* NewArray(size_t count, void (*clean)(T*), const auto& fill)
{
    const auto release = [&](T* array) {
        std::ranges::for_each(std::span(array, count), [&](T& element) { clean(&element); });
        CNTK_ReleaseArray(array);
    };
    std::unique_ptr<T, decltype(release)> array(NewArray<T>(count), release);
    for (size_t i = 0; i < count; ++i)
        fill(array.get()[i], i);
    return array.release();
}

CNTK_Shape NewShape(const NDShape& shape)
{
    const CNTK_Shape result{NewArray<uint32_t>(shape.Rank()), static_cast<uint32_t>(shape.Rank())};
    std::ranges::transform(shape.Dimensions(), result.value, [](size_t size) { return static_cast<uint32_t>(size); });
    return result;
}

CNTK_DeviceDescriptor Described(const DeviceDescriptor& device)
{
    return {device.Type() == DeviceKind::GPU ? CNTK_DeviceKind_GPU : CNTK_DeviceKind_CPU, device.Id()};
}

// C lets an enum hold any int, but C++ may assume that it holds one of its enumerators.
int NumberOf(const auto& enumerator)
{
    int number = 0;
    static_assert(sizeof number == sizeof enumerator);
    std::memcpy(&number, &enumerator, sizeof number);
    return number;
}

DeviceDescriptor DeviceOf(const CNTK_DeviceDescriptor* device)
{
    switch (device ? NumberOf(device->kind) : int{CNTK_DeviceKind_CPU})
    {
    case CNTK_DeviceKind_CPU: return DeviceDescriptor::CPUDevice();
    case CNTK_DeviceKind_GPU: return DeviceDescriptor::GPUDevice(device->id);
    default: ThrowInvalidArgument("{} is not a CNTK_DeviceKind", NumberOf(device->kind));
    }
}

ParameterCloningMethod CloningMethodOf(int method)
{
    switch (method)
    {
    case CNTK_ModelParameterShare: return ParameterCloningMethod::Share;
    case CNTK_ModelParameterClone: return ParameterCloningMethod::Clone;
    case CNTK_ModelParameterFreeze: return ParameterCloningMethod::Freeze;
    default: ThrowInvalidArgument("{} is not a CNTK_ParameterCloningMethod", method);
    }
}

void List(const NamedVariables& variables, CNTK_Variable*& array, uint32_t& count)
{
    array = NewArray(variables.size(), CNTK_CleanVariable, [&](CNTK_Variable& listed, size_t i) {
        const auto& [name, variable] = variables[i];
        listed.name = NewArray<char>(name.size() + 1);
        name.copy(listed.name, name.size());
        listed.shape = NewShape(variable.Shape());
    });
    count = static_cast<uint32_t>(variables.size());
}

CNTK_Value* NewValues(const std::vector<ValuePtr>& results)
{
    return NewArray(results.size(), CNTK_CleanValue, [&](CNTK_Value& value, size_t i) {
        const size_t size = results[i]->Shape().TotalSize();
        value.shape = NewShape(results[i]->Shape());
        value.data = NewArray<float>(size);
        ReadElements(*results[i]->Data(), 0, size, DataType::Float, value.data);
    });
}
} // namespace

CNTK_StatusCode CNTK_AllDevices(CNTK_DeviceDescriptor** devices, uint32_t* size)
{
    return StatusOf([&] {
        const std::vector<DeviceDescriptor>& all = DeviceDescriptor::AllDevices();
        CNTK_DeviceDescriptor*& array = Required(devices, "devices");
        Required(size, "size") = static_cast<uint32_t>(all.size());
        array = NewArray<CNTK_DeviceDescriptor>(all.size());
        std::ranges::transform(all, array, Described);
    });
}

CNTK_StatusCode CNTK_DefaultDevice(CNTK_DeviceDescriptor* device)
{
    return StatusOf([&] { Required(device, "device") = Described(DeviceDescriptor::UseDefaultDevice()); });
}

CNTK_StatusCode CNTK_LoadModel(const char* modelFilePath, const CNTK_DeviceDescriptor* device, CNTK_ModelHandle* model)
{
    return StatusOf([&] {
        Required(model, "model") = nullptr;
        const std::wstring path = ToWide(&Required(modelFilePath, "modelFilePath"));
        *model = new LoadedModel(Function::Load(path, DeviceOf(device)), DeviceOf(device));
    });
}

CNTK_StatusCode CNTK_CloneModel(CNTK_ModelHandle model, CNTK_ParameterCloningMethod method, bool flattened,
                                CNTK_ModelHandle* cloned)
{
    return StatusOf([&] {
        const LoadedModel& original = ModelOf(model);
        Required(cloned, "cloned") = nullptr;
        *cloned = new LoadedModel(original.Clone(CloningMethodOf(NumberOf(method)), flattened));
    });
}

void CNTK_ReleaseModel(CNTK_ModelHandle model)
{
    delete static_cast<LoadedModel*>(model);
}

CNTK_StatusCode CNTK_GetModelArgumentsInfo(CNTK_ModelHandle model, CNTK_Variable** arguments, uint32_t* numArguments)
{
    return StatusOf([&] {
        const LoadedModel& loaded = ModelOf(model);
        List(loaded.Arguments(), Required(arguments, "arguments"), Required(numArguments, "numArguments"));
    });
}

CNTK_StatusCode CNTK_GetModelOutputsInfo(CNTK_ModelHandle model, CNTK_Variable** outputs, uint32_t* numOutputs)
{
    return StatusOf([&] {
        const LoadedModel& loaded = ModelOf(model);
        List(loaded.Outputs(), Required(outputs, "outputs"), Required(numOutputs, "numOutputs"));
    });
}

CNTK_StatusCode CNTK_EvaluateSequence(CNTK_ModelHandle model, const CNTK_Variable* inputs,
                                      const CNTK_Value* inputValues, const bool* inputResetFlags, uint32_t numInputs,
                                      const CNTK_Variable* outputs, uint32_t numOutputs, CNTK_Value** outputValues)
{
    return StatusOf([&] {
        const LoadedModel& loaded = ModelOf(model);
        CNTK_Value*& destinations = Required(outputValues, "outputValues");
        const std::vector<ValuePtr> results = loaded.Evaluate({
            .inputs = RequiredArray(inputs, numInputs, "inputs"),
            .values = RequiredArray(inputValues, numInputs, "inputValues"),
            .resets = RequiredArray(inputResetFlags, numInputs, "inputResetFlags"),
            .outputs = RequiredArray(outputs, numOutputs, "outputs"),
            .destinations = {destinations, destinations ? numOutputs : 0},
        });
        if (!destinations)
            destinations = NewValues(results);
    });
}

void CNTK_ReleaseArray(void* array)
{
    std::free(array);
}

void CNTK_CleanVariable(CNTK_Variable* variable)
{
    if (!variable)
        return;
    CNTK_ReleaseArray(std::exchange(variable->name, nullptr));
    CNTK_CleanShape(&variable->shape);
}

void CNTK_CleanValue(CNTK_Value* value)
{
    if (!value)
        return;
    CNTK_ReleaseArray(std::exchange(value->data, nullptr));
    CNTK_CleanShape(&value->shape);
}

void CNTK_CleanShape(CNTK_Shape* shape)
{
    if (shape)
        CNTK_ReleaseArray(std::exchange(*shape, {}).value);
}
