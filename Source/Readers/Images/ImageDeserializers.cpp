// Builds the dictionaries that describe image files and their transforms, with CNTK's keys. Most of their values are
// checked later, when a source is created.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Deserializers.h"

namespace CNTK
{
namespace
{
template <typename Number>
std::wstring ColonPair(std::pair<Number, Number> pair)
{
    return lockstep::ToWide(fmt::format("{}:{}", pair.first, pair.second));
}

Deserializer ImagesOfType(const wchar_t* type, const std::wstring& fileName, const std::wstring& labelStreamName,
                          size_t numLabels, const std::wstring& imageStreamName,
                          const std::vector<ImageTransform>& transforms)
{
    Dictionary images;
    images.Add(L"transforms", std::vector<DictionaryValue>(transforms.begin(), transforms.end()));
    Dictionary labels;
    labels.Add(L"labelDim", numLabels);
    Dictionary input;
    input.Add(imageStreamName, images);
    input.Add(labelStreamName, labels);
    Deserializer deserializer;
    deserializer.Add(L"type", type, L"file", fileName, L"input", input);
    return deserializer;
}
} // namespace

ImageTransform ReaderCrop(const wchar_t* cropType, std::pair<int, int> cropSize, std::pair<float, float> sideRatio,
                          std::pair<float, float> areaRatio, std::pair<float, float> aspectRatio,
                          const wchar_t* jitterType)
{
    for (const auto& [name, ratio] :
         {std::pair("sideRatio", sideRatio), std::pair("areaRatio", areaRatio), std::pair("aspectRatio", aspectRatio)})
        if (ratio.first > ratio.second)
            lockstep::ThrowRuntimeError("ReaderCrop: {} is {}:{}, expected the smaller number first", name, ratio.first,
                                        ratio.second);
    ImageTransform crop;
    crop.Add(L"type", L"Crop", L"cropType", cropType, L"cropSize", ColonPair(cropSize), L"sideRatio",
             ColonPair(sideRatio), L"areaRatio", ColonPair(areaRatio), L"aspectRatio", ColonPair(aspectRatio),
             L"jitterType", jitterType);
    return crop;
}

ImageTransform ReaderScale(int width, int height, int channels, const wchar_t* interpolations, const wchar_t* scaleMode,
                           int padValue)
{
    ImageTransform scale;
    scale.Add(L"type", L"Scale", L"width", width, L"height", height, L"channels", channels, L"interpolations",
              interpolations, L"scaleMode", scaleMode, L"padValue", padValue);
    return scale;
}

ImageTransform ReaderMean(const wchar_t* meanFile)
{
    ImageTransform mean;
    mean.Add(L"type", L"Mean", L"meanFile", meanFile);
    return mean;
}

ImageTransform ReaderColor(float brightnessRadius, float contrastRadius, float saturationRadius)
{
    ImageTransform color;
    color.Add(L"type", L"Color", L"brightnessRadius", brightnessRadius, L"contrastRadius", contrastRadius,
              L"saturationRadius", saturationRadius);
    return color;
}

Deserializer ImageDeserializer(const std::wstring& fileName, const std::wstring& labelStreamName, size_t numLabels,
                               const std::wstring& imageStreamName, const std::vector<ImageTransform>& transforms)
{
    return ImagesOfType(L"ImageDeserializer", fileName, labelStreamName, numLabels, imageStreamName, transforms);
}

Deserializer Base64ImageDeserializer(const std::wstring& fileName, const std::wstring& labelStreamName,
                                     size_t numLabels, const std::wstring& imageStreamName,
                                     const std::vector<ImageTransform>& transforms)
{
    return ImagesOfType(L"Base64ImageDeserializer", fileName, labelStreamName, numLabels, imageStreamName, transforms);
}
} // namespace CNTK
