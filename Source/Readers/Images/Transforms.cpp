#include "Readers/Images/Transforms.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Kernels/Philox.h"
#include "Readers/Images/Decoding.h"

#include <fmt/ranges.h>

#include <utility>

using namespace CNTK;

namespace lockstep
{
namespace
{
template <size_t Channels, typename Level>
void SplitChannels(const Bitmap<Level>& bitmap, float* planes)
{
    const size_t pixels = bitmap.size.width * bitmap.size.height;
    const Level* levels = bitmap.levels.data();
    for (size_t channel = 0; channel < Channels; ++channel)
        for (size_t pixel = 0; pixel < pixels; ++pixel)
            planes[channel * pixels + pixel] = levels[pixel * Channels + channel];
}
} // namespace

double AugmentationRng::Uniform(double least, double most)
{
    // Start far from block 0, where a random operator with the same seed and position starts.
    constexpr uint64_t firstBlock = uint64_t{1} << 63;
    const uint32_t word = RandomBlock(m_state.seed, m_state.position, firstBlock + m_draws++)[0];
    return least + (most - least) * word * 0x1p-32;
}

size_t ChoiceOf(const Dictionary& settings, const wchar_t* key, const std::vector<std::string_view>& choices)
{
    const std::string given = ToUtf8(settings[key].Value<std::wstring>());
    std::string lower = given;
    for (char& letter : lower)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    const auto choice = lower.empty() ? choices.begin() : std::ranges::find(choices, lower);
    if (choice == choices.end())
        ThrowInvalidArgument("Reader{}: {} is '{}', expected one of {}",
                             ToUtf8(settings[L"type"].Value<std::wstring>()), ToUtf8(key), given,
                             fmt::join(choices, ", "));
    return static_cast<size_t>(choice - choices.begin());
}

Bitmap<float>& InFloats(Image& image)
{
    if (const auto* bytes = std::get_if<Bitmap<uint8_t>>(&image))
    {
        Bitmap<float> floats(bytes->size, bytes->channels);
        std::ranges::copy(bytes->levels, floats.levels.begin());
        image = std::move(floats);
    }
    return std::get<Bitmap<float>>(image);
}

ImagePipeline::ImagePipeline(const std::vector<DictionaryValue>& transforms, bool isGrey) : m_channels(isGrey ? 1 : 3)
{
    bool channelsAreSet = isGrey;
    for (const DictionaryValue& transform : transforms)
    {
        const auto& settings = transform.Value<Dictionary>();
        const auto& type = settings[L"type"].Value<std::wstring>();
        if (type == L"Crop")
        {
            m_steps.push_back(CropStep(settings));
            m_shape.reset();
        }
        else if (type == L"Scale")
        {
            m_steps.push_back(ScaleStep(settings));
            const auto size = [&](const wchar_t* key) { return static_cast<size_t>(settings[key].Value<int>()); };
            if (std::exchange(channelsAreSet, true) && size(L"channels") != m_channels)
                ThrowInvalidArgument("ReaderScale: channels is {}, but the images have {}", size(L"channels"),
                                     m_channels);
            m_channels = size(L"channels");
            m_shape = NDShape{size(L"width"), size(L"height"), m_channels};
        }
        else if (type == L"Mean" || type == L"Color")
        {
            m_steps.push_back(type == L"Mean" ? MeanStep(settings) : ColorStep(settings));
        }
        else
        {
            ThrowNotSupportedYet(fmt::format("the image transform '{}'", ToUtf8(type)));
        }
    }
}

Image ImagePipeline::Run(std::string_view fileBytes, size_t view, const RngState& rngState) const
{
    Image image = DecodeImage(fileBytes, m_channels);
    AugmentationRng rng(rngState);
    for (const ImageStep& step : m_steps)
        step(image, view, rng);
    return image;
}

NDShape ShapeOfImage(const Image& image)
{
    return std::visit([](const auto& any) { return NDShape{any.size.width, any.size.height, any.channels}; }, image);
}

void AppendPlanes(const Image& image, std::vector<float>& values)
{
    std::visit(
        [&](const auto& bitmap) {
            const size_t start = values.size();
            values.resize(start + bitmap.levels.size());
            if (bitmap.channels == 3)
                SplitChannels<3>(bitmap, &values[start]);
            else
                SplitChannels<1>(bitmap, &values[start]);
        },
        image);
}
} // namespace lockstep
