#include "Readers/Images/ImageList.h"

#include "Base/Errors.h"
#include "Readers/Images/Decoding.h"
#include "Readers/Quoted.h"
#include "Readers/Text/CtfLine.h"

#include <fast_float/fast_float.h>

#include <climits>
#include <cmath>

namespace lockstep
{
namespace
{
// As in CNTK, columns after the third are ignored. Quotation marks, which spreadsheets put around a column, are
// removed.
std::vector<std::string_view> ColumnsOf(std::string_view line)
{
    std::vector<std::string_view> columns;
    for (size_t at = 0; columns.size() < 3 && (at = line.find_first_not_of(" \t", at)) != std::string_view::npos;)
    {
        std::string_view column = line.substr(at, line.find('\t', at) - at);
        at += column.size();
        column = column.substr(0, column.find_last_not_of(' ') + 1);
        const bool isQuoted = column.size() > 2 && column.starts_with('"') && column.ends_with('"');
        columns.push_back(isQuoted ? column.substr(1, column.size() - 2) : column);
    }
    return columns;
}

// A label may also be written as +3, as 3.0, or as 3.0e+00, which is how numpy writes it.
std::optional<uint32_t> LabelIn(std::string_view text, size_t labels)
{
    double number = -1;
    const char* end = fast_float::from_chars(text.begin() + (text.starts_with('+') ? 1 : 0), text.end(), number).ptr;
    if (end == text.end() && number >= 0 && number < static_cast<double>(labels) && number == std::floor(number))
        return static_cast<uint32_t>(number);
    return std::nullopt;
}

// A key that is not a number is replaced by its FNV-1a hash, so that it matches the same name in another list.
uint64_t KeyOfColumn(std::string_view column)
{
    if (uint64_t number = 0; ParseWhole(column, number))
        return number;
    uint64_t hash = 0xCBF29CE484222325;
    for (const char letter : column)
        hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
    return hash;
}

bool LooksWhole(const ImageEnds& ends)
{
    if (ends.head.starts_with("\xFF\xD8\xFF"))
        return ends.tail.empty() || ends.tail.ends_with("\xFF\xD9");
    return ends.head.starts_with("\x89PNG\r\n\x1A\n") &&
           (ends.tail.empty() || ends.tail.ends_with("IEND\xAE\x42\x60\x82"));
}
} // namespace

std::optional<std::string_view> ImageList::NextLine(LineReader& lines)
{
    while (const std::optional<std::string_view> line = lines.Next())
        if (line->find_first_not_of(" \t") != std::string_view::npos && !line->starts_with("|#"))
            return line;
    return std::nullopt;
}

ListedImage ImageList::Parse(const LineReader& lines, std::string_view line, uint64_t& key) const
{
    if (line.find('\0') != std::string_view::npos)
        ThrowRuntimeError(
            "{}: the line has a NUL byte: a list of images is plain UTF-8 text, not UTF-16, compressed or "
            "binary",
            lines.Where());
    if (line.find('\r') != std::string_view::npos)
        ThrowRuntimeError("{}: the line has a carriage return inside it: lines must end in LF or CRLF", lines.Where());
    const auto labelFault = [&](std::string_view cause) {
        return DataFault(fmt::format("{}: stream '{}' {}", lines.Where(), m_settings.labelStream, cause));
    };

    const std::vector<std::string_view> columns = ColumnsOf(line);
    if (columns.size() < 2)
        throw labelFault(fmt::format("is missing: expected {}, with a tab between them, in {}",
                                     m_settings.isBase64 ? "a label and an image" : "a path and a label",
                                     Quoted(line)));
    if (m_settings.isBase64 && columns.size() == 2 && std::count(columns[0].end(), columns[1].begin(), '\t') > 1)
        throw labelFault("is missing: the column before the image is empty"); // Or the key would be read as the label.
    const std::string_view text = columns[columns.size() - (m_settings.isBase64 ? 1 : 2)];
    const std::string_view labelText = columns[columns.size() - (m_settings.isBase64 ? 2 : 1)];
    const std::optional<uint32_t> label = LabelIn(labelText, m_settings.labels);
    if (!label)
        throw labelFault(fmt::format("has the label {}, expected a whole number from 0 to {}", Quoted(labelText),
                                     m_settings.labels - 1));
    if (columns.size() == 3)
        key = KeyOfColumn(columns[0]);
    return {
        lines.LineNumber(), {lines.OffsetOf(text), lines.OffsetOf(text) + text.size()}, *label, columns.size() == 3};
}

void ImageList::Use(const ListedImage& image, const std::function<void(std::string_view)>& use) const
{
    const std::string text = Text(image.text);
    try
    {
        use(m_settings.isBase64 ? FromBase64(text) : m_store.Read(text));
    }
    catch (const std::runtime_error& error)
    {
        Fail(image, error.what());
    }
}

void ImageList::CheckQuickly(const ListedImage& image) const
{
    // Four characters of base 64 encode three bytes.
    const size_t letters = std::min(image.text.Size(), ImageEndBytes / 3 * 4);
    const auto [begin, end] = image.text;
    const std::string first = Text(m_settings.isBase64 ? Range{begin, begin + letters} : image.text);
    const std::string last = m_settings.isBase64 ? Text({begin + (end - begin - letters) / 4 * 4, end}) : "";
    try
    {
        if (LooksWhole(m_settings.isBase64 ? ImageEnds{FromBase64(first), FromBase64(last)} : m_store.ReadEnds(first)))
            return;
    }
    catch (const std::runtime_error& error)
    {
        Fail(image, error.what());
    }
    // An unexpected ending proves nothing, because cameras may append data to a valid image. So decode it to find out.
    Use(image, [](std::string_view bytes) { DecodeImage(bytes, 1); });
}

std::string ImageList::Text(Range bytes) const
{
    std::string text(bytes.Size(), '\0');
    m_file->Read(bytes.begin, text);
    return text;
}

void ImageList::Fail(const ListedImage& image, std::string_view cause) const
{
    throw DataFault(fmt::format("{}:{}: stream '{}' cannot use {}: {}", m_settings.path, image.line,
                                m_settings.imageStream,
                                m_settings.isBase64 ? "the image" : Quoted(Text(image.text), PATH_MAX), cause));
}
} // namespace lockstep
