// The ReaderCrop transform, which cuts a region out of an image and may mirror it.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/Images/Transforms.h"

#include <fast_float/fast_float.h>

#include <cmath>

namespace lockstep
{
namespace
{
struct Bounds
{
    float first = 0;
    float second = 0;

    bool IsSet() const { return first != 0 || second != 0; }
};

// As in CNTK, a pair is the text "first:second".
Bounds BoundsOf(const CNTK::Dictionary& settings, const wchar_t* key, bool (*isValid)(Bounds), const char* expected)
{
    const std::string text = ToUtf8(settings[key].Value<std::wstring>());
    const char* end = text.data() + text.size();
    Bounds bounds;
    const char* next = fast_float::from_chars(text.data(), end, bounds.first).ptr;
    bounds.second = bounds.first;
    if (next != end && *next == ':')
        next = fast_float::from_chars(next + 1, end, bounds.second).ptr;
    if (next != end || !std::isfinite(bounds.first + bounds.second) || !isValid(bounds))
        ThrowInvalidArgument("ReaderCrop: {} is {}, expected {}", ToUtf8(key), text, expected);
    return bounds;
}

Bounds FractionsOf(const CNTK::Dictionary& settings, const wchar_t* key)
{
    return BoundsOf(
        settings, key, [](Bounds b) { return !b.IsSet() || (0 < b.first && b.first <= b.second && b.second <= 1); },
        "a rising pair above 0 and up to 1");
}

class Cropper
{
public:
    explicit Cropper(const CNTK::Dictionary& settings)
        : m_type(static_cast<Type>(
              ChoiceOf(settings, L"cropType", {"center", "randomside", "randomarea", "multiview10"}))),
          m_jitters(ChoiceOf(settings, L"jitterType", {"none", "uniratio"}) == 1),
          m_mirrors(m_type != Type::MultiView && settings.GetOrElse(L"hflip", m_type != Type::Center)),
          m_size(BoundsOf(
              settings, L"cropSize", [](Bounds b) { return b.first >= 0 && b.second >= 0; }, "no negative number")),
          m_side(FractionsOf(settings, L"sideRatio")), m_area(FractionsOf(settings, L"areaRatio")),
          m_aspect(BoundsOf(
              settings, L"aspectRatio", [](Bounds b) { return 0 < b.first && b.first <= b.second; },
              "a rising pair above 0"))
    {
        if (m_side.IsSet() && m_area.IsSet())
            ThrowInvalidArgument("ReaderCrop: give a sideRatio or an areaRatio, but not both");
    }

    void operator()(Image& image, size_t view, AugmentationRng& rng) const
    {
        std::visit(
            [&](auto& bitmap) {
                const Region region = Place(SizeWithin(bitmap.size, rng), bitmap.size, view, rng);
                const bool mirrors = m_type == Type::MultiView ? view >= ViewsOfImage / 2 : m_mirrors && rng.CoinFlip();
                bitmap = Cut(bitmap, region, mirrors);
            },
            image);
    }

private:
    enum class Type
    {
        Center,
        RandomSide,
        RandomArea,
        MultiView,
    };

    double Ratio(Bounds bounds, AugmentationRng& rng) const
    {
        return m_jitters ? rng.Uniform(bounds.first, bounds.second) : bounds.first;
    }

    Extent SizeWithin(Extent whole, AugmentationRng& rng) const
    {
        const auto wholeWidth = static_cast<double>(whole.width);
        const auto wholeHeight = static_cast<double>(whole.height);
        const auto pixels = [](double length) { return std::max<size_t>(static_cast<size_t>(length), 1); };
        if (m_size.first > 0 && m_size.second > 0)
            return {pixels(std::min<double>(m_size.first, wholeWidth)),
                    pixels(std::min<double>(m_size.second, wholeHeight))};

        constexpr int attempts = 10;
        double width = wholeWidth;
        double height = wholeHeight;
        for (int attempt = 0; attempt < attempts; ++attempt)
        {
            if (m_side.IsSet())
                width = height = std::round(std::min(wholeWidth, wholeHeight) * Ratio(m_side, rng));
            else if (m_area.IsSet())
                width = height = std::round(std::sqrt(wholeWidth * wholeHeight * Ratio(m_area, rng)));
            if (const double aspect = Ratio(m_aspect, rng); aspect != 1)
            {
                const double area = width * height;
                width = std::floor(std::sqrt(area * aspect));
                height = std::floor(std::sqrt(area / aspect));
                if (rng.CoinFlip())
                    std::swap(width, height);
            }
            if (width <= wholeWidth && height <= wholeHeight)
                return {pixels(width), pixels(height)};
        }
        return whole;
    }

    Region Place(Extent size, Extent whole, size_t view, AugmentationRng& rng) const
    {
        const size_t spareX = whole.width - size.width;
        const size_t spareY = whole.height - size.height;
        if (m_type == Type::RandomSide || m_type == Type::RandomArea)
            return {rng.UniformInt(spareX), rng.UniformInt(spareY), size};
        if (const size_t corner = view % (ViewsOfImage / 2); m_type == Type::MultiView && corner < 4)
            return {corner % 2 * spareX, corner / 2 * spareY, size};
        return {spareX / 2, spareY / 2, size};
    }

    template <typename Level>
    static Bitmap<Level> Cut(const Bitmap<Level>& whole, const Region& region, bool mirrors)
    {
        const auto [width, height] = region.size;
        const size_t channels = whole.channels;
        Bitmap<Level> part(region.size, channels);
        for (size_t y = 0; y < height; ++y)
        {
            const Level* from = whole.At(region.left, region.top + y);
            Level* to = part.At(0, y);
            if (!mirrors)
            {
                std::copy_n(from, width * channels, to);
                continue;
            }
            std::reverse_copy(from, from + width * channels, to);
            for (size_t x = 0; channels == 3 && x < width; ++x)
                std::swap(to[3 * x], to[3 * x + 2]);
        }
        return part;
    }

    Type m_type;
    bool m_jitters;
    bool m_mirrors;
    Bounds m_size;
    Bounds m_side;
    Bounds m_area;
    Bounds m_aspect;
};
} // namespace

ImageStep CropStep(const CNTK::Dictionary& settings)
{
    return Cropper(settings);
}
} // namespace lockstep
