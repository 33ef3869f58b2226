#include "Readers/Formats.h"

#include "Base/Errors.h"
#include "Base/Text.h"

namespace lockstep
{
std::unique_ptr<DataFile> OpenDataFile(const CNTK::Deserializer& deserializer, const OpenOptions& options)
{
    const auto& type = deserializer[L"type"].Value<std::wstring>();
    if (type == L"CNTKTextFormatDeserializer")
        return OpenCtf(deserializer, options);
    if (type == L"CNTKBinaryFormatDeserializer")
        return OpenCbf(deserializer, options);
    if (type == L"ImageDeserializer" || type == L"Base64ImageDeserializer")
        return OpenImages(deserializer, options);
    ThrowInvalidArgument("MinibatchSourceConfig: there is no deserializer of the type '{}'", ToUtf8(type));
}
} // namespace lockstep
