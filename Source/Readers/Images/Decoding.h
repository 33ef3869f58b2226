// Decodes an image file to the same pixels that CNTK gets from OpenCV, except that 16-bit levels keep their precision.
#pragma once

#include "Readers/Images/Bitmap.h"

#include <csetjmp>
#include <string>
#include <string_view>

namespace lockstep
{
/// The size limit for an image file.
constexpr size_t MostImageBytes = size_t{256} << 20;

/// Decodes a JPEG or PNG image, which it recognizes by the first bytes. The result has `channels` channels (1 or 3),
/// whatever the file has. An error message gives only the cause, so the caller must add the location.
Image DecodeImage(std::string_view bytes, size_t channels);

Bitmap<uint8_t> DecodeJpeg(std::string_view bytes, size_t channels);

/// An image with 16-bit levels is returned as floats from 0 to 255, which keeps all of its levels apart.
Image DecodePng(std::string_view bytes, size_t channels);

/// Throws if the image has more than MostPixels pixels.
void RequireDecodableSize(Extent size);

/// Runs `calls`, and returns false if a C library reported an error by a longjmp to `escape`. The jump skips
/// destructors, so `calls` must not create any object that has one.
template <typename Calls>
[[gnu::noinline]] bool TryWithLongjmp(std::jmp_buf& escape, const Calls& calls)
{
    if (setjmp(escape) != 0)
        return false;
    calls();
    return true;
}

/// Accepts both the standard and the URL-safe alphabet, with or without padding. An error message gives only the cause,
/// so the caller must add the location.
std::string FromBase64(std::string_view text);
} // namespace lockstep
