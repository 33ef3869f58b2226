// Inputs, parameters and precomputed statistics.
#include "Ops/Rules.h"
#include "Serialization/V1/Node.h"

namespace lockstep::v1
{
namespace
{
std::vector<CNTK::Axis> DynamicAxesNamed(const std::wstring& name)
{
    if (name.empty() || name.starts_with(L"*"))
        return CNTK::Axis::DefaultInputVariableDynamicAxes();
    if (name.starts_with(L"__noSequenceAxis"))
        return {CNTK::Axis::DefaultBatchAxis()};
    return {CNTK::Axis(name), CNTK::Axis::DefaultBatchAxis()};
}

Maker ReadInput(const Fields& fields, bool isSparse)
{
    Cursor& file = fields.file;
    const size_t rows = file.Size();
    file.Size();
    NDShape shape = file.Shape(true);
    if (rows != 0 && rows != shape.TotalSize())
        shape = {rows};
    const uint32_t axes = fields.version >= 8 ? file.Read<uint32_t>() : 0;
    if (axes > 1)
        ThrowRuntimeError("it has {} sequence axes", axes);
    const std::wstring axis = axes == 1 ? file.Text() : L"";
    const bool needsGradient = fields.version >= 10 && file.Read<float>() != 0;
    return [=](const Use& use) {
        return InputVariable(shape, isSparse, use.node.type, needsGradient, use.name, DynamicAxesNamed(axis));
    };
}

Maker ReadParameter(const Fields& fields)
{
    Cursor& file = fields.file;
    NDShape shape;
    if (fields.version >= 3)
    {
        fields.node.learningRateMultiplier = file.Read<float>();
        shape = file.Shape();
    }
    else
    {
        fields.node.learningRateMultiplier = file.Flag() ? 1 : 0;
        const size_t rows = file.Size();
        const size_t columns = file.Size();
        shape = rows != 0 ? NDShape{rows} : file.Shape(true);
        if (rows != 0 || columns > 1)
            shape = shape.AppendShape({columns});
    }
    return [shape, value = file.Matrix(fields.node.type)](const Use& use) -> Variable {
        const Variable constant = use.Constant(value, shape);
        return use.node.learningRateMultiplier == 0 ? constant : CNTK::Parameter(constant.GetValue(), use.name);
    };
}

Maker ReadStatistic(const Fields& fields)
{
    if (!fields.file.Flag())
        ThrowRuntimeError("the model was saved before this statistic had been computed");
    fields.node.isStatistic = true;
    return [value = fields.file.Matrix(fields.node.type)](const Use& use) {
        return use.Constant(value, use.Input(0).variable.Shape());
    };
}
} // namespace

void AddStoredNodes(NodeReaders& readers)
{
    readers[L"InputValue"] = [](const Fields& fields) { return ReadInput(fields, false); };
    readers[L"SparseInputValue"] = [](const Fields& fields) { return ReadInput(fields, true); };
    readers[L"LearnableParameter"] = ReadParameter;
    readers[L"Mean"] = readers[L"InvStdDev"] = ReadStatistic;

    // Inputs refer to a dynamic axis only by its name.
    readers[L"DynamicAxis"] = [](const Fields& /*fields*/) -> Maker {
        return
            [](const Use& use) { return InputVariable({1}, use.node.type, use.name, DynamicAxesNamed(use.node.name)); };
    };
}
} // namespace lockstep::v1
