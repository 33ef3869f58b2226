// libpng's simplified API does not decode, because it corrects gamma and blends by alpha. CNTK uses the stored levels.
#include "Base/Errors.h"
#include "Readers/Images/Decoding.h"
#include "Readers/Images/Encoding.h"

#include <png.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

namespace lockstep
{
namespace
{
class PngDecoder
{
public:
    explicit PngDecoder(std::string_view bytes)
        : m_unread(bytes), m_state(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, Ignore)),
          m_info(png_create_info_struct(m_state))
    {
    }

    PngDecoder(const PngDecoder&) = delete;
    PngDecoder& operator=(const PngDecoder&) = delete;
    ~PngDecoder() { png_destroy_read_struct(&m_state, &m_info, nullptr); }

    Image Read(size_t channels)
    {
        if (!m_info)
            throw std::bad_alloc();
        Call([&] {
            png_set_read_fn(m_state, this, Supply);
            png_read_info(m_state, m_info);
        });
        const Extent size{png_get_image_width(m_state, m_info), png_get_image_height(m_state, m_info)};
        RequireDecodableSize(size);
        if (png_get_bit_depth(m_state, m_info) != 16)
            return ReadRows<uint8_t>(size, channels);
        // 257 maps 65535 to 255, so 8-bit and 16-bit images of one scene get the same levels.
        Bitmap<float> floats(size, channels);
        std::ranges::transform(ReadRows<uint16_t>(size, channels).levels, floats.levels.begin(),
                               [](uint16_t level) { return static_cast<float>(level) / 257; });
        return floats;
    }

private:
    template <typename Level>
    Bitmap<Level> ReadRows(Extent size, size_t channels)
    {
        Bitmap<Level> bitmap(size, channels);
        Call([&] {
            AskForChannels(channels);
            const int passes = png_set_interlace_handling(m_state);
            png_read_update_info(m_state, m_info);
            if (png_get_rowbytes(m_state, m_info) != size.width * channels * sizeof(Level))
                png_error(m_state, "its rows have an unexpected size");
            for (int pass = 0; pass < passes; ++pass)
                for (size_t y = 0; y < size.height; ++y)
                    png_read_row(m_state, reinterpret_cast<png_bytep>(bitmap.At(0, y)), nullptr);
            png_read_end(m_state, nullptr);
        });
        return bitmap;
    }

    void AskForChannels(size_t channels)
    {
        const bool hasColour = (png_get_color_type(m_state, m_info) & PNG_COLOR_MASK_COLOR) != 0;
        png_set_expand(m_state);
        if constexpr (std::endian::native == std::endian::little)
            png_set_swap(m_state);
        png_set_strip_alpha(m_state);
        if (channels == 3)
            (hasColour ? png_set_bgr : png_set_gray_to_rgb)(m_state);
        else if (hasColour)
            png_set_rgb_to_gray(m_state, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    }

    static void Supply(png_structp state, png_bytep target, size_t count)
    {
        std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(state))->m_unread;
        if (count > unread.size())
            png_error(state, "it is cut short");
        std::memcpy(target, unread.data(), count);
        unread.remove_prefix(count);
    }

    static void Fail(png_structp state, png_const_charp message)
    {
        PngDecoder& decoder = *static_cast<PngDecoder*>(png_get_error_ptr(state));
        decoder.m_message = message;
        std::longjmp(decoder.m_escape, 1);
    }

    // Warnings are about metadata, such as colour profiles.
    static void Ignore(png_structp /*state*/, png_const_charp /*message*/) {}

    void Call(const auto& calls)
    {
        if (!TryWithLongjmp(m_escape, calls))
            ThrowRuntimeError("the PNG image is damaged: {}", m_message);
    }

    std::string_view m_unread;
    std::string m_message;
    std::jmp_buf m_escape{};
    png_structp m_state;
    png_infop m_info;
};
} // namespace

Image DecodePng(std::string_view bytes, size_t channels)
{
    return PngDecoder(bytes).Read(channels);
}

std::string EncodePng(const Bitmap<uint8_t>& bitmap)
{
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = static_cast<png_uint_32>(bitmap.size.width);
    image.height = static_cast<png_uint_32>(bitmap.size.height);
    image.format =
        bitmap.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_BGR | (bitmap.channels == 4 ? PNG_FORMAT_FLAG_ALPHA : 0);
    std::string png(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
    png_alloc_size_t size = png.size();
    if (png_image_write_to_memory(&image, png.data(), &size, 0, bitmap.levels.data(), 0, nullptr) == 0)
        ThrowRuntimeError("an image of {} x {} pixels cannot be encoded: {}", bitmap.size.width, bitmap.size.height,
                          image.message);
    png.resize(size);
    return png;
}
} // namespace lockstep
