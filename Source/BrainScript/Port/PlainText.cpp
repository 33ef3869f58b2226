// The statements that describe a table or a plain text.
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
std::string LiteralOf(const std::wstring& text)
{
    return QuotedWide(Narrow(text));
}

std::string LiteralOf(char c)
{
    return c == '\t' ? "'\\t'" : c == '\'' || c == '\\' ? fmt::format("'\\{}'", c) : fmt::format("{:?}", c);
}

std::string LiteralOf(cntk::TableHeader header)
{
    return header == cntk::TableHeader::Present ? "TableHeader::Present" : "TableHeader::Absent";
}

std::string LiteralOf(cntk::NextWordFormat format)
{
    return format == cntk::NextWordFormat::Classes ? "NextWordFormat::Classes" : "NextWordFormat::None";
}

std::string LiteralOf(const std::vector<int>& numbers)
{
    return fmt::format("{{{}}}", fmt::join(numbers, ", "));
}

std::string LiteralOf(const auto& number)
{
    return fmt::format("{}", number);
}

// Declares a variable for the options, and assigns the fields that differ from their defaults.
template <typename Options>
struct ReaderOptionsCode
{
    ReaderOptionsCode(const Options& given, const char* type, Identifiers& identifiers)
        : options(given), variable(identifiers.Like("options")), text(fmt::format("    {} {};\n", type, variable))
    {
    }

    template <typename T>
    void Add(const char* name, T Options::* field)
    {
        if (options.*field != Options().*field)
            text += fmt::format("    {}.{} = {};\n", variable, name, LiteralOf(options.*field));
    }

    const Options& options;
    std::string variable, text;
};

std::string TableStreamText(const cntk::TableStream& stream)
{
    std::vector<std::string> names;
    names.reserve(stream.columns.size());
    for (const std::wstring& column : stream.columns)
        names.push_back(LiteralOf(column));
    if (!stream.isCategory)
        return fmt::format("TableNumbers({}, {})", LiteralOf(stream.name),
                           names.empty() ? fmt::format("/*start=*/{}, /*count=*/{}", stream.start, stream.count)
                                         : fmt::format("{{{}}}", fmt::join(names, ", ")));
    return fmt::format("TableCategory({}, {}, /*classes=*/{}{})", LiteralOf(stream.name),
                       names.empty() ? fmt::format("/*column=*/{}", stream.start) : names.front(), stream.classes,
                       stream.labelMappingFile.empty() ? "" : ", " + LiteralOf(stream.labelMappingFile));
}

// Each of these returns the statements for the options, and the call of the deserializer.
std::pair<std::string, std::string> DescriptionOf(const TableSettings& table, const std::string& path,
                                                  Identifiers& identifiers)
{
    using Options = cntk::TableOptions;
    ReaderOptionsCode statements(table.options, "TableOptions", identifiers);
    const size_t declaration = statements.text.size();
    statements.Add("delimiter", &Options::delimiter);
    statements.Add("decimalPoint", &Options::decimalPoint);
    statements.Add("header", &Options::header);
    statements.Add("skipLines", &Options::skipLines);
    statements.Add("allowMapCreation", &Options::allowMapCreation);
    std::vector<std::string> streams;
    std::ranges::transform(table.streams, std::back_inserter(streams), TableStreamText);
    const bool hasOptions = statements.text.size() != declaration;
    return {hasOptions ? statements.text : "",
            fmt::format("TableDeserializer({}, {{{}}}{})", path, fmt::join(streams, ", "),
                        hasOptions ? ", " + statements.variable : "")};
}

std::pair<std::string, std::string> DescriptionOf(const cntk::SentenceOptions& options, const std::string& path,
                                                  Identifiers& identifiers)
{
    using Options = cntk::SentenceOptions;
    ReaderOptionsCode statements(options, "SentenceOptions", identifiers);
    statements.Add("wordClassFile", &Options::wordClassFile);
    statements.Add("labelMappingFile", &Options::labelMappingFile);
    statements.Add("nextWord", &Options::nextWord);
    statements.Add("dimension", &Options::dimension);
    statements.Add("unknownWord", &Options::unknownWord);
    statements.Add("wordStream", &Options::wordStream);
    statements.Add("nextWordStream", &Options::nextWordStream);
    return {statements.text, fmt::format("SentenceDeserializer({}, {})", path, statements.variable)};
}

std::pair<std::string, std::string> DescriptionOf(const cntk::TaggedSentenceOptions& options, const std::string& path,
                                                  Identifiers& identifiers)
{
    using Options = cntk::TaggedSentenceOptions;
    ReaderOptionsCode statements(options, "TaggedSentenceOptions", identifiers);
    statements.Add("wordFile", &Options::wordFile);
    statements.Add("tagFile", &Options::tagFile);
    statements.Add("context", &Options::context);
    statements.Add("wordMapFile", &Options::wordMapFile);
    statements.Add("unknownWord", &Options::unknownWord);
    statements.Add("endWord", &Options::endWord);
    statements.Add("endTag", &Options::endTag);
    statements.Add("wordStream", &Options::wordStream);
    statements.Add("tagStream", &Options::tagStream);
    return {statements.text, fmt::format("TaggedSentenceDeserializer({}, {})", path, statements.variable)};
}
} // namespace

std::string PlainTextStatements(const FileSettings& file, const std::string& variable, Identifiers& identifiers)
{
    const auto [options, call] = std::visit(
        [&](const auto& settings) { return DescriptionOf(settings, QuotedWide(file.path.string()), identifiers); },
        file.plainText);
    return fmt::format("{}    const Deserializer {} = {};\n", options, variable, call);
}
} // namespace lockstep::brainscript::port
