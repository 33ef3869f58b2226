// Describing binary files and images to a minibatch source.
#pragma once

#include "Lockstep/MinibatchSource.h"

#include <cstdint>
#include <utility>

namespace CNTK
{
/// The file declares its streams, and all of them are read. An entry of `streams` renames the one that its alias names.
CNTK_API Deserializer CBFDeserializer(const std::wstring& fileName,
                                      const std::vector<StreamConfiguration>& streams = {});

/// One step on the way from a decoded image to a sample.
using ImageTransform = Dictionary;

/// `cropType` is center, randomside, randomarea or multiview10, and `jitterType` is none or uniratio.
/// The random types also mirror every other image. Without a size, a side ratio or an area ratio, nothing is cut off.
CNTK_API ImageTransform ReaderCrop(const wchar_t* cropType = L"center",
                                   std::pair<int, int> cropSize = std::make_pair(0, 0),
                                   std::pair<float, float> sideRatio = std::make_pair(0.0f, 0.0f),
                                   std::pair<float, float> areaRatio = std::make_pair(0.0f, 0.0f),
                                   std::pair<float, float> aspectRatio = std::make_pair(1.0f, 1.0f),
                                   const wchar_t* jitterType = L"none");

/// `interpolations` is nearest, linear, cubic or lanczos, and `scaleMode` is fill, crop or pad.
/// A `padValue` of -1 repeats the edge. With one channel, images are read as grey.
CNTK_API ImageTransform ReaderScale(int width, int height, int channels, const wchar_t* interpolations = L"linear",
                                    const wchar_t* scaleMode = L"fill", int padValue = -1);

/// Subtracts the image in an XML file of OpenCV's.
CNTK_API ImageTransform ReaderMean(const wchar_t* meanFile);

/// Each radius is from 0 to 1.
CNTK_API ImageTransform ReaderColor(float brightnessRadius = 0.0f, float contrastRadius = 0.0f,
                                    float saturationRadius = 0.0f);

/// Each line of the map file has the path of a JPEG or PNG file, a tab and a label. A sample has the axes
/// (x, y, channel), with the channels blue, green and red, and values from 0 to 255. The labels are one-hot and sparse.
CNTK_API Deserializer ImageDeserializer(const std::wstring& fileName, const std::wstring& labelStreamName,
                                        size_t numLabels, const std::wstring& imageStreamName,
                                        const std::vector<ImageTransform>& transforms = {});

/// The same, but each line has a label, a tab and the image itself in base 64.
CNTK_API Deserializer Base64ImageDeserializer(const std::wstring& fileName, const std::wstring& labelStreamName,
                                              size_t numLabels, const std::wstring& imageStreamName,
                                              const std::vector<ImageTransform>& transforms = {});

struct HTKFeatureConfiguration
{
    HTKFeatureConfiguration(const std::wstring& streamName, const std::wstring& scp, size_t dim, size_t left,
                            size_t right, bool broadcast, bool definesMbSize = false,
                            size_t maxSequenceLength = SIZE_MAX)
        : m_streamName(streamName), m_scp(scp), m_dim(dim), m_left(left), m_right(right), m_broadcast(broadcast),
          m_definesMbSize(definesMbSize), m_maxSequenceLength(maxSequenceLength)
    {
    }

    std::wstring m_streamName;
    std::wstring m_scp;
    size_t m_dim;
    size_t m_left;
    size_t m_right;
    bool m_broadcast;
    bool m_definesMbSize;
    size_t m_maxSequenceLength;
};

/// HTK's speech formats are out of scope. These four compile, and throw an error that says so.
CNTK_API Deserializer HTKFeatureDeserializer(const std::vector<HTKFeatureConfiguration>& streams);
CNTK_API Deserializer HTKMLFDeserializer(const std::wstring& streamName, const std::wstring& labelMappingFile,
                                         size_t dimension, const std::vector<std::wstring>& mlfFiles,
                                         bool phoneBoundaries = false);
CNTK_API Deserializer HTKMLFBinaryDeserializer(const std::wstring& streamName,
                                               const std::vector<std::wstring>& mlfFiles, size_t dimension);
CNTK_API Deserializer LatticeDeserializer(const std::wstring& streamName, const std::wstring& latticeIndexFile);
} // namespace CNTK
