// Nodes that work along sequences.
#include "Ops/Rules.h"
#include "Serialization/V1/Node.h"

namespace lockstep::v1
{
namespace
{
Maker ReadDelay(const Fields& fields, const wchar_t* opName)
{
    Cursor& file = fields.file;
    const size_t steps = file.Read<uint32_t>();
    if (fields.version > 3)
    {
        fields.node.delayedShape = file.Shape();
    }
    else
    {
        fields.node.delayedShape = NDShape{file.Size()};
        file.Size();
    }
    double initial = 0.1;
    if (fields.version >= 2)
        initial = fields.node.type == CNTK::DataType::Double ? file.Read<double>() : file.Read<float>();
    return [=](const Use& use) {
        use.Input(0).isUsed = true;
        const NDShape& shape = *use.node.delayedShape;
        const bool isOpen = std::ranges::count(shape.Dimensions(), size_t{0}) != 0;
        use.node.standIn = PlaceholderVariable(isOpen ? NDShape::Unknown() : shape, use.node.type, L"");
        const Variable first = use.node.inputs.size() > 1 ? use[1] : CNTK::Constant::Scalar(use.node.type, initial);
        return Apply(opName, {use.node.standIn, first}, AttributesOf(L"offset", steps), use.name);
    };
}

Maker ReadWhere(const Fields& fields)
{
    const std::wstring axis = fields.version >= 11 ? fields.file.Text() : L"WhereNodeAxis";
    return [=](const Use& use) {
        const std::vector axes{CNTK::Axis(axis), CNTK::Axis::DefaultBatchAxis()};
        return Apply(L"Where", {use[0]}, AttributesOf(L"newDynamicAxes", ListValue(axes)), use.name);
    };
}

Maker ReadRnnStack(const Fields& fields)
{
    Cursor& file = fields.file;
    const bool isBidirectional = file.Size() != 0;
    const size_t layers = file.Size();
    const size_t size = file.Size();
    std::wstring cell = file.Text();
    const bool isOld = fields.version < 14;
    if (!isOld && file.Int() != -1)
        ThrowRuntimeError("an OptimizedRNNStack along a static axis is not supported");
    for (const auto& [old, now] : {std::pair{L"LSTM", L"lstm"}, std::pair{L"GRU", L"gru"},
                                   std::pair{L"RNN_RELU", L"rnnReLU"}, std::pair{L"RNN_TANH", L"rnnTanh"}})
        if (cell == old)
            cell = now;
    return [=](const Use& use) {
        return OptimizedRNNStack(use[isOld ? 0 : 1], use[isOld ? 1 : 0], size, layers, isBidirectional, cell, use.name);
    };
}

Maker ReadEditDistance(const Fields& fields)
{
    const auto penalties = fields.file.Read<std::array<float, 3>>();
    const bool squashes = fields.file.Flag();
    return [=, ignored = fields.file.Sizes()](const Use& use) {
        return EditDistanceError(use[0], use[1], penalties[0], penalties[1], penalties[2], squashes, ignored, use.name);
    };
}

Maker ReadForwardBackward(const Fields& fields)
{
    const int delay = fields.file.Int();
    const size_t blank = fields.file.Size();
    return [=](const Use& use) { return ForwardBackward(use[0], use[1], blank, delay, use.name); };
}
} // namespace

void AddSequenceNodes(NodeReaders& readers)
{
    readers[L"PastValue"] = readers[L"Delay"] = [](const Fields& fields) { return ReadDelay(fields, L"PastValue"); };
    readers[L"FutureValue"] = [](const Fields& fields) { return ReadDelay(fields, L"FutureValue"); };
    readers[L"Where"] = ReadWhere;
    readers[L"OptimizedRNNStack"] = readers[L"RNN"] = ReadRnnStack;
    readers[L"EditDistanceError"] = ReadEditDistance;
    readers[L"ForwardBackward"] = ReadForwardBackward;
}
} // namespace lockstep::v1
