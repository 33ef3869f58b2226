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

struct VariableFields
{
    VariableFields(CNTK::VariableKind kind, NDShape shape, DataType dataType, std::wstring name, std::wstring uid);

    CNTK::VariableKind kind;
    NDShape shape; // Operators fill in inferred dimensions.
    DataType dataType;
    std::wstring name;
    std::wstring uid;
    std::vector<Axis> dynamicAxes;
    bool isSparse = false;
    bool needsGradient = false;

    // A parameter or constant has a value, or an initializer that makes it on first use.
    std::mutex valueMutex;
    NDArrayViewPtr value;
    CNTK::ParameterInitializer initializer;
    DeviceDescriptor device = DeviceDescriptor::CPUDevice();
    std::atomic<size_t> timeStamp = 0;
};
} // namespace lockstep
