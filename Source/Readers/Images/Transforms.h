// The steps from a decoded image to a sample.
#pragma once

#include "Lockstep/Dictionary.h"
#include "Readers/DataFile.h"
#include "Readers/Images/Bitmap.h"

#include <functional>
#include <optional>

namespace lockstep
{
/// The random numbers of one use of one image.
class Dice
{
public:
    explicit Dice(const Draw& draw) : m_draw(draw) {}

    double Between(double least, double most);
    size_t UpTo(size_t most) { return static_cast<size_t>(Between(0, static_cast<double>(most + 1))); }
    bool Coin() { return UpTo(1) == 1; }

private:
    Draw m_draw;
    uint64_t m_throws = 0;
};

/// Of an image under multiViewCrop: the corners and the centre, and then their mirror images.
constexpr size_t ViewsOfImage = 10;

using ImageStep = std::function<void(Image& image, size_t view, Dice& dice)>;

/// Each checks the settings that the Reader function of its name has made.
ImageStep CropStep(const CNTK::Dictionary& settings);
ImageStep ScaleStep(const CNTK::Dictionary& settings);
ImageStep MeanStep(const CNTK::Dictionary& settings);
ImageStep ColorStep(const CNTK::Dictionary& settings);

/// The index of a setting's value among `choices`, in any case of letters. An empty one is the first.
size_t ChoiceOf(const CNTK::Dictionary& settings, const wchar_t* key, const std::vector<std::string_view>& choices);

Bitmap<float>& InFloats(Image& image);

class ImagePipeline
{
public:
    ImagePipeline(const std::vector<CNTK::DictionaryValue>& transforms, bool isGrey);

    /// Throws only the cause.
    Image Run(std::string_view fileBytes, size_t view, const Draw& draw) const;

    /// That of every sample, if the transforms decide it.
    const std::optional<CNTK::NDShape>& Shape() const { return m_shape; }
    size_t Channels() const { return m_channels; }

private:
    std::vector<ImageStep> m_steps;
    size_t m_channels;
    std::optional<CNTK::NDShape> m_shape;
};

/// Width, height and channels.
CNTK::NDShape ShapeOfImage(const Image& image);

/// One channel after another.
void AppendPlanes(const Image& image, std::vector<float>& values);
} // namespace lockstep
