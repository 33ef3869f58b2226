// Writing a JPEG file.
#pragma once

#include <cstdio> // jpeglib.h needs it first.

#include <jpeglib.h>

#include <memory>
#include <stdexcept>
#include <string>

/// Writes a square image with 1 channel (grey) or 3 (red, green and blue). If libjpeg fails, it prints the reason and
/// ends the program.
inline void WriteJpeg(const std::string& path, unsigned char* levels, unsigned side, int channels)
{
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
    if (!file)
        throw std::runtime_error("cannot write " + path);
    jpeg_error_mgr errors{};
    jpeg_compress_struct jpeg{};
    jpeg.err = jpeg_std_error(&errors);
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file.get());
    jpeg.image_width = jpeg.image_height = side;
    jpeg.input_components = channels;
    jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 90, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    for (JSAMPROW row = levels; jpeg.next_scanline < side; row += size_t{side} * channels)
        jpeg_write_scanlines(&jpeg, &row, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
}
