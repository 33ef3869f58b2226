// Convolutions, poolings and batch normalization.
#include "Ops/Images/WindowGeometry.h"
#include "Ops/Rules.h"
#include "Serialization/V1/Node.h"

#include <cmath>

namespace lockstep::v1
{
namespace
{
struct Window
{
    Dictionary Attributes() const { return WindowAttributes(strides, pad, lowerPad, upperPad); }

    NDShape kernel{};
    NDShape strides{};
    std::vector<bool> sharing{true};
    std::vector<bool> pad{false};
    NDShape lowerPad{0};
    NDShape upperPad{0};
    NDShape outputShape{0};
    int poolKind = 0;
    bool transpose = false;
    bool ceilOutDim = false;
    bool includePad = false;
};

constexpr int MaxKind = 1;
constexpr int AverageKind = 2;

void ReadImageLayout(Cursor& file)
{
    if (file.Int() != 1)
        ThrowRuntimeError("the image layout 'legacy' (HWC) is not supported, only 'cudnn' (CHW)");
}

// Convolutions and poolings share these fields, from version 5 on.
Window ReadWindow(const Fields& fields)
{
    Cursor& file = fields.file;
    Window window;
    window.kernel = file.Shape();
    file.Shape(); // The number of feature maps, which also follows from the kernel's value.
    window.strides = file.Shape();
    window.sharing = file.Flags();
    window.pad = file.Flags();
    window.lowerPad = file.Shape();
    window.upperPad = file.Shape();
    window.poolKind = file.Int();
    ReadImageLayout(file);
    file.Size(); // A limit on memory.
    window.transpose = fields.version >= 9 && file.Flag();
    if (fields.version >= 20)
        window.outputShape = file.Shape();
    window.ceilOutDim = fields.version >= 21 && file.Flag();
    window.includePad = fields.version >= 23 && file.Flag();
    return window;
}

Window ReadOldConvolutionWindow(Cursor& file)
{
    Window window;
    window.kernel = {file.Size(), file.Size(), NDShape::InferredDimension};
    window.strides = {file.Size(), file.Size()};
    file.Int();
    ReadImageLayout(file);
    const bool pads = file.Flag();
    window.pad = {pads, pads, false};
    file.Size();
    return window;
}

Maker ReadConvolution(const Fields& fields)
{
    const Window window = fields.version < 5 ? ReadOldConvolutionWindow(fields.file) : ReadWindow(fields);
    if (fields.version >= 5)
        fields.file.Flag();
    const NDShape dilation = fields.version >= 18 ? fields.file.Shape() : NDShape{1};
    return [=](const Use& use) {
        // Despite its shape, a matrix of [maps x window] is stored as one window after another.
        NDShape shape = use.Input(0).variable.Shape();
        if (shape.Rank() == 2)
        {
            NDShape kernel = window.kernel;
            if (kernel.HasInferredDimension())
                kernel[2] = use[1].Shape()[2];
            shape = kernel.AppendShape({shape[0]});
        }
        Dictionary attributes = window.Attributes();
        attributes.Add(L"sharing", ListValue(window.sharing), L"dilation", dilation, L"transpose", window.transpose,
                       L"outputShape", window.outputShape, L"maxTempMemSizeInSamples", size_t{0});
        return Apply(L"Convolution", {use.Reshaped(0, shape), use[1]}, attributes, use.name);
    };
}

CNTK::PoolingType PoolingTypeOf(int kind)
{
    if (kind != MaxKind && kind != AverageKind)
        ThrowRuntimeError("there is no kind of pooling {}", kind);
    return kind == MaxKind ? CNTK::PoolingType::Max : CNTK::PoolingType::Average;
}

Maker PoolingMaker(const Window& window)
{
    Dictionary attributes = window.Attributes();
    attributes.Add(L"poolingType", static_cast<size_t>(PoolingTypeOf(window.poolKind)), L"poolingWindowShape",
                   window.kernel, L"ceilOutDim", window.ceilOutDim, L"includePad", window.includePad);
    return [=](const Use& use) { return Apply(L"Pooling", {use[0]}, attributes, use.name); };
}

Maker ReadPlanePooling(const Fields& fields, int kind)
{
    Cursor& file = fields.file;
    const size_t width = file.Read<uint32_t>();
    ReadImageLayout(file);
    return PoolingMaker(
        {.kernel = {width, file.Size(), 1}, .strides = {file.Size(), file.Size(), 1}, .poolKind = kind});
}

Maker ReadUnpooling(const Fields& fields)
{
    const Window window = ReadWindow(fields);
    Dictionary attributes = window.Attributes();
    attributes.Add(L"poolingType", static_cast<size_t>(CNTK::PoolingType::Max), L"unpoolingWindowShape", window.kernel);
    return [=](const Use& use) { return Apply(L"Unpooling", {use[0], use[1]}, attributes, use.name); };
}

Maker ReadRegionPooling(const Fields& fields)
{
    const NDShape shape = fields.file.Shape();
    const CNTK::PoolingType type = PoolingTypeOf(fields.version >= 26 ? fields.file.Int() : MaxKind);
    const double scale = fields.version >= 26 ? fields.file.Read<double>() : 1.0 / 16;
    return [=](const Use& use) { return ROIPooling(use[0], use[1], type, shape, scale, use.name); };
}

Maker ReadCrop(const Fields& fields)
{
    const auto offsets = fields.file.Read<std::array<double, 2>>();
    for (const double offset : offsets)
        if (std::isnan(offset) || offset < 0 || offset > INT_MAX)
            ThrowRuntimeError("it cannot crop at an offset of {}", offset);
    return [=](const Use& use) {
        return Crop(use[0], use[1], static_cast<size_t>(offsets[0]), static_cast<size_t>(offsets[1]), use.name);
    };
}

struct Normalization
{
    bool isSpatial = false;
    double memory = 0;
    double blend = 0;
    double epsilon = 1e-5;
};

// Before version 6 the node had versions of its own.
Normalization ReadOldNormalization(Cursor& file)
{
    const int written = file.Int() - 0x10000;
    file.Take(4 + 1);
    Normalization settings{.isSpatial = file.Flag()};
    if (const auto memory = file.Read<double>(); written >= 4)
        settings.memory = memory;
    if (written >= 2)
        file.Take(4 + 8);
    if (written >= 3)
    {
        settings.epsilon = file.Read<double>();
        file.Flag();
    }
    return settings;
}

Normalization ReadNormalization(const Fields& fields)
{
    Cursor& file = fields.file;
    if (fields.version < 6)
        return ReadOldNormalization(file);
    Normalization settings{file.Flag(), file.Read<double>(), file.Read<double>()};
    if (settings.isSpatial)
        ReadImageLayout(file);
    else
        file.Int();
    file.Take(fields.version == 19 ? 1 : 8); // The sample count, which is also an input.
    settings.epsilon = file.Read<double>();
    file.Flag();
    return settings;
}

// Before version 13 the inverse deviation was stored. CNTK's conversion adds epsilon where it should subtract it.
void ConvertToVariance(const Variable& statistic, double epsilon)
{
    const CNTK::NDArrayViewPtr value = statistic.GetValue()->DeepClone(CNTK::DeviceDescriptor::CPUDevice());
    WithElementType(value->GetDataType(), [&]<typename T> {
        for (T& x : std::span(value->WritableDataBuffer<T>(), value->Shape().TotalSize()))
            x = 1 / (x * x) + static_cast<T>(epsilon);
    });
    statistic.GetValue()->CopyFrom(*value);
}

Maker ReadBatchNormalization(const Fields& fields)
{
    return [settings = ReadNormalization(fields), version = fields.version](const Use& use) {
        if (version < 13 && !use.Input(4).isUsed)
            ConvertToVariance(use[4], settings.epsilon);
        const Variable count =
            version >= 19 ? use.Reshaped(5, {1})
                          : CNTK::Constant({1}, use.node.type, 0.0, use.device, use.name + L".run_sample_count");
        return BatchNormalization(use[0], use[1], use[2], use[3], use[4], count, settings.isSpatial, settings.memory,
                                  settings.blend, settings.epsilon, true, false, use.name);
    };
}
} // namespace

void AddImageNodes(NodeReaders& readers)
{
    readers[L"Convolution"] = ReadConvolution;
    readers[L"Pooling"] = [](const Fields& fields) { return PoolingMaker(ReadWindow(fields)); };
    readers[L"MaxPooling"] = [](const Fields& fields) { return ReadPlanePooling(fields, MaxKind); };
    readers[L"AveragePooling"] = [](const Fields& fields) { return ReadPlanePooling(fields, AverageKind); };
    readers[L"MaxUnpooling"] = ReadUnpooling;
    readers[L"ROIPooling"] = ReadRegionPooling;
    readers[L"Crop"] = ReadCrop;
    readers[L"BatchNormalization"] = ReadBatchNormalization;
}
} // namespace lockstep::v1
