// The ReaderScale transform, which brings an image to a fixed size by stretching, cropping or padding it.
#include "Base/Errors.h"
#include "Readers/Images/Resize.h"
#include "Readers/Images/Transforms.h"

#include <cmath>

namespace lockstep
{
namespace
{
class Scaler
{
public:
    explicit Scaler(const CNTK::Dictionary& settings)
        : m_mode(static_cast<Mode>(ChoiceOf(settings, L"scaleMode", {"fill", "crop", "pad"}))),
          m_interpolation(static_cast<Interpolation>(
              ChoiceOf(settings, L"interpolations", {"linear", "nearest", "cubic", "lanczos"}))),
          m_padding(settings[L"padValue"].Value<int>())
    {
        const int width = settings[L"width"].Value<int>();
        const int height = settings[L"height"].Value<int>();
        m_target = {static_cast<size_t>(width), static_cast<size_t>(height)};
        if (width <= 0 || height <= 0 || m_target.width * m_target.height > MostPixels)
            ThrowInvalidArgument("ReaderScale: the size is {} x {}, expected from 1 to {} million pixels", width,
                                 height, MostPixels / 1'000'000);
        if (const int channels = settings[L"channels"].Value<int>(); channels != 1 && channels != 3)
            ThrowInvalidArgument("ReaderScale: channels is {}, expected 1 for grey or 3 for colour", channels);
        if (m_padding < -1)
            ThrowInvalidArgument("ReaderScale: padValue is {}, expected a level, or -1 to repeat the edge", m_padding);
    }

    void operator()(Image& image, size_t /*view*/, AugmentationRng& /*rng*/) const
    {
        std::visit(
            [&](auto& bitmap) {
                if (bitmap.size == m_target)
                    return;
                const Extent whole = m_mode == Mode::Fill ? m_target : InProportion(bitmap.size);
                const Extent kept{std::min(whole.width, m_target.width), std::min(whole.height, m_target.height)};
                const Region middle{(whole.width - kept.width) / 2, (whole.height - kept.height) / 2, kept};
                bitmap = Resized(bitmap, whole, middle, m_interpolation);
                if (kept != m_target)
                    bitmap = Padded(bitmap);
            },
            image);
    }

private:
    enum class Mode
    {
        Fill,
        Crop,
        Pad,
    };

    // Returns the size with the image's aspect ratio that just covers the target (Crop) or just fits into it (Pad).
    Extent InProportion(Extent size) const
    {
        const auto scaled = [](size_t length, size_t to, size_t from) {
            const double exact = static_cast<double>(length * to) / static_cast<double>(from);
            return std::max<size_t>(static_cast<size_t>(std::round(exact)), 1);
        };
        const bool isWider = size.width * m_target.height > m_target.width * size.height;
        if (isWider == (m_mode == Mode::Pad))
            return {m_target.width, scaled(size.height, m_target.width, size.width)};
        return {scaled(size.width, m_target.height, size.height), m_target.height};
    }

    template <typename Level>
    Bitmap<Level> Padded(const Bitmap<Level>& inner) const
    {
        const size_t left = (m_target.width - inner.size.width) / 2;
        const size_t top = (m_target.height - inner.size.height) / 2;
        const auto padding = static_cast<Level>(std::is_same_v<Level, float> ? m_padding : std::min(m_padding, 255));
        Bitmap<Level> padded(m_target, inner.channels);
        for (size_t y = 0; y < m_target.height; ++y)
            for (size_t x = 0; x < m_target.width; ++x)
            {
                const size_t nearX = std::clamp(x, left, left + inner.size.width - 1);
                const size_t nearY = std::clamp(y, top, top + inner.size.height - 1);
                const Level* nearest = inner.At(nearX - left, nearY - top);
                const bool isCopied = m_padding == -1 || (nearX == x && nearY == y);
                for (size_t channel = 0; channel < inner.channels; ++channel)
                    padded.At(x, y)[channel] = isCopied ? nearest[channel] : padding;
            }
        return padded;
    }

    Mode m_mode;
    Interpolation m_interpolation;
    int m_padding;
    Extent m_target;
};
} // namespace

ImageStep ScaleStep(const CNTK::Dictionary& settings)
{
    return Scaler(settings);
}
} // namespace lockstep
