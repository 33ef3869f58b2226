// From the bytes of an image file to the pixels that OpenCV gives CNTK.
#pragma once

#include "Readers/Images/Bitmap.h"

#include <csetjmp>
#include <string_view>

namespace lockstep
{
/// Of an image file.
constexpr size_t MostImageBytes = size_t{256} << 20;

/// With 1 or 3 channels, whatever the file has. The format goes by the bytes. An error gives only the cause.
Bitmap<uint8_t> DecodeImage(std::string_view bytes, size_t channels);

Bitmap<uint8_t> DecodeJpeg(std::string_view bytes, size_t channels);
Bitmap<uint8_t> DecodePng(std::string_view bytes, size_t channels);

void RequireDecodableSize(Extent size);

/// False if a C library left `calls` by a jump to `escape`. So they must hold nothing that has a destructor.
template <typename Calls>
[[gnu::noinline]] bool RunsThrough(std::jmp_buf& escape, const Calls& calls)
{
    if (setjmp(escape) != 0)
        return false;
    calls();
    return true;
}
} // namespace lockstep
