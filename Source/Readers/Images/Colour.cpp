// The ReaderColor transform, which changes an image's brightness, contrast and saturation at random.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/Images/Transforms.h"

#include <cfloat>
#include <cmath>
#include <numeric>

namespace lockstep
{
namespace
{
double RadiusOf(const CNTK::Dictionary& settings, const wchar_t* key)
{
    const float radius = settings[key].Value<float>();
    if (std::isnan(radius) || radius < 0 || radius > 1)
        ThrowInvalidArgument("ReaderColor: {} is {}, expected 0 to 1", ToUtf8(key), radius);
    return radius;
}

// The brightness is a fraction of the image's mean level.
void AdjustLevels(std::vector<float>& levels, double brightness, double contrast)
{
    const double mean = std::reduce(levels.begin(), levels.end(), 0.0, [](double a, double b) { return a + b; }) /
                        static_cast<double>(levels.size());
    const auto offset = static_cast<float>(brightness * mean);
    const auto gain = static_cast<float>(1 + contrast);
    for (float& level : levels)
        level = std::min(std::max(level * gain + offset, 0.0F), 255.0F);
}

// Multiplies the HSV saturation by `factor`, up to a limit of 1. With hue and value fixed, that scales each channel's
// distance from the brightest channel.
void Saturate(std::vector<float>& levels, float factor)
{
    for (size_t pixel = 0; pixel < levels.size(); pixel += 3)
    {
        float* colour = &levels[pixel];
        const float value = std::max({colour[0], colour[1], colour[2]});
        const float spread = value - std::min({colour[0], colour[1], colour[2]});
        const float saturation = std::min(factor * spread / (std::abs(value) + FLT_EPSILON), 1.0F);
        const float stretch = value * saturation / (spread + FLT_MIN);
        for (size_t channel = 0; channel < 3; ++channel)
            colour[channel] = value - stretch * (value - colour[channel]);
    }
}
} // namespace

ImageStep ColorStep(const CNTK::Dictionary& settings)
{
    return [brightness = RadiusOf(settings, L"brightnessRadius"), contrast = RadiusOf(settings, L"contrastRadius"),
            saturation = RadiusOf(settings, L"saturationRadius")](Image& image, size_t /*view*/, AugmentationRng& rng) {
        if (brightness + contrast + saturation == 0)
            return;
        Bitmap<float>& bitmap = InFloats(image);
        if (brightness + contrast > 0)
        {
            const double shift = rng.Uniform(-brightness, brightness);
            AdjustLevels(bitmap.levels, shift, rng.Uniform(-contrast, contrast));
        }
        if (saturation > 0 && bitmap.channels == 3)
            Saturate(bitmap.levels, static_cast<float>(1 + rng.Uniform(-saturation, saturation)));
    };
}
} // namespace lockstep
