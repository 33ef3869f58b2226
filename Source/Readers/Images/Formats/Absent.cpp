// Stands in for this folder in a build without images. Every list of images has a store, so none can be opened.
#include "Base/Errors.h"
#include "Readers/Images/Decoding.h"
#include "Readers/Images/Encoding.h"
#include "Readers/Images/ImageStore.h"
#include "Readers/Images/Transforms.h"

namespace lockstep
{
namespace
{
[[noreturn]] void ThrowWithoutImages(std::string_view action)
{
    ThrowRuntimeError("cannot {}, because " LOCKSTEP_WITHOUT_PART, action);
}
} // namespace

ImageStore::ImageStore(const std::string& mapPath, std::shared_ptr<OpenArchives> archives)
    : m_archives(std::move(archives))
{
    ThrowWithoutImages("read the images of " + mapPath);
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): the header declares them for the real store too
std::string ImageStore::Read(std::string_view /*name*/) const
{
    ThrowWithoutImages("read an image");
}

ImageEnds ImageStore::ReadEnds(std::string_view /*name*/) const
{
    ThrowWithoutImages("read an image");
}
// NOLINTEND(readability-convert-member-functions-to-static)

Bitmap<uint8_t> DecodeJpeg(std::string_view /*bytes*/, size_t /*channels*/)
{
    ThrowWithoutImages("decode a JPEG image");
}

Image DecodePng(std::string_view /*bytes*/, size_t /*channels*/)
{
    ThrowWithoutImages("decode a PNG image");
}

std::string EncodePng(const Bitmap<uint8_t>& /*bitmap*/)
{
    ThrowWithoutImages("write an image");
}

ImageStep MeanStep(const CNTK::Dictionary& /*settings*/)
{
    ThrowWithoutImages("subtract a mean from images");
}
} // namespace lockstep
