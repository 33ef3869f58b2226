#include "Base/Text.h"

#include <boost/locale/encoding_utf.hpp>

namespace lockstep
{
std::string ToUtf8(std::wstring_view text)
{
    return boost::locale::conv::utf_to_utf<char>(std::wstring(text));
}

std::wstring ToWide(std::string_view utf8)
{
    return boost::locale::conv::utf_to_utf<wchar_t>(std::string(utf8));
}
} // namespace lockstep
