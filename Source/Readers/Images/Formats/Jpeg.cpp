// Decodes JPEG images with libjpeg-turbo, and turns them upright according to their EXIF orientation.
#include "Base/Errors.h"
#include "Readers/Images/Decoding.h"

#include <cstdio> // jpeglib.h needs it first.

#include <jerror.h>
#include <jpeglib.h>
#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>

namespace lockstep
{
namespace
{
class JpegDecoder
{
public:
    JpegDecoder()
    {
        m_state.err = jpeg_std_error(&m_errors);
        m_state.client_data = this;
        m_errors.error_exit = Fail;
        m_errors.emit_message = OnMessage;
        m_progress.progress_monitor = LimitScans;
    }

    JpegDecoder(const JpegDecoder&) = delete;
    JpegDecoder& operator=(const JpegDecoder&) = delete;
    ~JpegDecoder() { jpeg_destroy_decompress(&m_state); }

    void ReadHeader(std::string_view bytes)
    {
        Call([&] {
            jpeg_create_decompress(&m_state);
            m_state.progress = &m_progress;
            jpeg_mem_src(&m_state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
            jpeg_save_markers(&m_state, JPEG_APP0 + 1, 0xFFFF);
            jpeg_read_header(&m_state, TRUE);
        });
    }

    /// Returns the EXIF orientation, or 1 (upright) if the image has none.
    int Orientation() const
    {
        for (const jpeg_marker_struct* marker = m_state.marker_list; marker; marker = marker->next)
        {
            const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
                exif_data_new_from_data(marker->data, marker->data_length), exif_data_unref);
            const ExifEntry* entry =
                exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
            if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
                return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
        }
        return 1;
    }

    /// A CMYK image is returned with four channels, whatever `channels` is.
    Bitmap<uint8_t> ReadPixels(size_t channels)
    {
        const Extent size{m_state.image_width, m_state.image_height};
        RequireDecodableSize(size);
        const bool isCmyk = m_state.num_components == 4;
        m_state.out_color_space = isCmyk ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_EXT_BGR;
        Bitmap<uint8_t> bitmap(size, isCmyk ? 4 : channels);
        Call([&] {
            jpeg_start_decompress(&m_state);
            while (m_state.output_scanline < m_state.output_height)
            {
                JSAMPROW row = bitmap.At(0, m_state.output_scanline);
                jpeg_read_scanlines(&m_state, &row, 1);
            }
        });
        // jpeg_finish_decompress is not called, because it would only read what follows the last pixel.
        if (m_lacksEndMarker && !HasAllScans())
            ReportTruncation();
        return bitmap;
    }

private:
    // Each scan of a progressive JPEG is a pass over the whole image, and takes only a few bytes of the file to
    // request. The limit keeps a small file from taking very long. Encoders write about ten scans.
    static constexpr int MostScans = 500;

    static JpegDecoder& Of(j_common_ptr state) { return *static_cast<JpegDecoder*>(state->client_data); }
    static void Fail(j_common_ptr state) { std::longjmp(Of(state).m_escape, 1); }

    // When pixels are lost or damaged, libjpeg only warns and makes some up, so its warnings are treated as errors. The
    // exceptions lose no data: oddities of the header, padding before a marker, and a missing end marker. If the file
    // ends within a scan, a second warning follows.
    static void OnMessage(j_common_ptr state, int level)
    {
        const int code = state->err->msg_code;
        Of(state).m_lacksEndMarker |= code == JWRN_JPEG_EOF;
        const bool isQuirk = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                             code == JWRN_EXTRANEOUS_DATA || code == JWRN_JPEG_EOF;
        if (level < 0 && !isQuirk)
            Fail(state);
    }

    // libjpeg does not warn of a file that ends between two scans, or within a scan in arithmetic coding.
    bool HasAllScans() const
    {
        for (int component = 0; component < m_state.num_components; ++component)
        {
            const bool hasAppeared = m_state.comp_info[component].quant_table != nullptr;
            const auto isExact = [](int missingBits) { return missingBits == 0; };
            if (!hasAppeared || (m_state.coef_bits && !std::ranges::all_of(m_state.coef_bits[component], isExact)))
                return false;
        }
        return m_state.arith_code == FALSE;
    }

    [[noreturn]] static void ReportTruncation()
    {
        ThrowRuntimeError("the JPEG image is damaged: Premature end of JPEG file");
    }

    static void LimitScans(j_common_ptr state)
    {
        if (Of(state).m_state.input_scan_number > MostScans)
            Fail(state);
    }

    void Call(const auto& calls)
    {
        if (TryWithLongjmp(m_escape, calls))
            return;
        if (m_state.input_scan_number > MostScans)
            ThrowRuntimeError("the JPEG image has more than the limit of {} scans", MostScans);
        if (m_lacksEndMarker)
            ReportTruncation();
        std::array<char, JMSG_LENGTH_MAX> message{};
        m_errors.format_message(reinterpret_cast<j_common_ptr>(&m_state), message.data());
        ThrowRuntimeError("the JPEG image is damaged: {}", message.data());
    }

    jpeg_decompress_struct m_state{};
    jpeg_error_mgr m_errors{};
    jpeg_progress_mgr m_progress{};
    std::jmp_buf m_escape{};
    bool m_lacksEndMarker = false;
};

// Converts CMYK, which JPEG stores inverted, to BGR or grey. The integer arithmetic is needed to get CNTK's numbers.
Bitmap<uint8_t> FromCmyk(const Bitmap<uint8_t>& inks, size_t channels)
{
    Bitmap<uint8_t> light(inks.size, channels);
    for (size_t pixel = 0; pixel < inks.size.width * inks.size.height; ++pixel)
    {
        const uint8_t* ink = &inks.levels[4 * pixel];
        const auto through = [&](size_t i) { return static_cast<uint8_t>(ink[3] - ((255 - ink[i]) * ink[3] >> 8)); };
        const std::array colour{through(2), through(1), through(0)};
        if (channels == 3)
            std::ranges::copy(colour, &light.levels[3 * pixel]);
        else
            light.levels[pixel] =
                static_cast<uint8_t>((1868 * colour[0] + 9617 * colour[1] + 4899 * colour[2] + 8192) >> 14);
    }
    return light;
}

Bitmap<uint8_t> Upright(const Bitmap<uint8_t>& stored, int orientation)
{
    const bool swapsAxes = orientation >= 5;
    const bool reversesX = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool reversesY = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const auto [width, height] = stored.size;
    Bitmap<uint8_t> upright(swapsAxes ? Extent{height, width} : stored.size, stored.channels);
    for (size_t y = 0; y < height; ++y)
        for (size_t x = 0; x < width; ++x)
            std::copy_n(stored.At(reversesX ? width - 1 - x : x, reversesY ? height - 1 - y : y), stored.channels,
                        swapsAxes ? upright.At(y, x) : upright.At(x, y));
    return upright;
}
} // namespace

Bitmap<uint8_t> DecodeJpeg(std::string_view bytes, size_t channels)
{
    JpegDecoder decoder;
    decoder.ReadHeader(bytes);
    const int orientation = decoder.Orientation();
    Bitmap<uint8_t> bitmap = decoder.ReadPixels(channels);
    if (bitmap.channels != channels)
        bitmap = FromCmyk(bitmap, channels);
    if (orientation >= 2 && orientation <= 8)
        bitmap = Upright(bitmap, orientation);
    return bitmap;
}
} // namespace lockstep
