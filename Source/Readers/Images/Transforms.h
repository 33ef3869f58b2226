// The transforms that turn a decoded image into a sample.
#pragma once

#include "Lockstep/Dictionary.h"
#include "Readers/DataFile.h"
#include "Readers/Images/Bitmap.h"

#include <functional>
#include <optional>

namespace lockstep
{
/// Generates the random numbers that augment one image at one position of the sample order.
class AugmentationRng
{
public:
    explicit AugmentationRng(const RngState& rngState) : m_state(rngState) {}

    double Uniform(double least, double most);
    size_t UniformInt(size_t most) { return static_cast<size_t>(Uniform(0, static_cast<double>(most + 1))); }
    bool CoinFlip() { return UniformInt(1) == 1; }

private:
    RngState m_state;
    uint64_t m_draws = 0;
};

/// The number of views of an image with multiViewCrop: the four corners and the centre, and then their mirror images.
constexpr size_t ViewsOfImage = 10;

/// One transform, which changes the image in place. `view` is 0 unless multiViewCrop is set.
using ImageStep = std::function<void(Image& image, size_t view, AugmentationRng& rng)>;

/// These check the settings from ReaderCrop, ReaderScale, ReaderMean and ReaderColor, and return the transform.
ImageStep CropStep(const CNTK::Dictionary& settings);
ImageStep ScaleStep(const CNTK::Dictionary& settings);
ImageStep MeanStep(const CNTK::Dictionary& settings);
ImageStep ColorStep(const CNTK::Dictionary& settings);

/// Returns the index of a setting's value in `choices`, ignoring case. An empty value selects the first choice.
size_t ChoiceOf(const CNTK::Dictionary& settings, const wchar_t* key, const std::vector<std::string_view>& choices);

/// Converts the image to floats, if it is still in bytes, and returns its bitmap.
Bitmap<float>& InFloats(Image& image);

class ImagePipeline
{
public:
    ImagePipeline(const std::vector<CNTK::DictionaryValue>& transforms, bool isGrey);

    /// Decodes an image file and applies the transforms. An error message gives only the cause, so the caller must add
    /// the location.
    Image Run(std::string_view fileBytes, size_t view, const RngState& rngState) const;

    /// The shape of every sample, or nothing if the transforms leave it to depend on the image.
    const std::optional<CNTK::NDShape>& Shape() const { return m_shape; }

private:
    std::vector<ImageStep> m_steps;
    size_t m_channels;
    std::optional<CNTK::NDShape> m_shape;
};

/// Returns width x height x channels.
CNTK::NDShape ShapeOfImage(const Image& image);

/// Appends the image in planar form, one whole channel after another.
void AppendPlanes(const Image& image, std::vector<float>& values);
} // namespace lockstep
