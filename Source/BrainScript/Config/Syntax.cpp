#include "BrainScript/Config/Syntax.h"

#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
constexpr std::string_view Openers = "[{(\"";
constexpr std::string_view Closers = "]})\"";
constexpr std::string_view NoBreakSpace = "\xC2\xA0";
constexpr std::string_view Blanks = " \t\n";

bool IsIn(char c, std::string_view set)
{
    return set.find(c) != std::string_view::npos;
}

size_t ClosingOf(const SourceText& text, size_t opening)
{
    const std::string& chars = text.Chars();
    std::vector<size_t> open{opening};
    for (size_t i = opening + 1; i < chars.size(); ++i)
    {
        const char innermost = chars[open.back()];
        if (chars[i] == Closers[Openers.find(innermost)])
            open.pop_back();
        else if (innermost != '"' && IsIn(chars[i], Openers))
            open.push_back(i);
        else if (innermost != '"' && IsIn(chars[i], Closers))
            throw Error(text.At(i), fmt::format("this {} does not match the open {}", chars[i], innermost),
                        {{text.At(open.back()), "it was opened here"}});
        if (open.empty())
            return i;
    }
    Fail(text.At(open.back()), "this {} is never closed", chars[open.back()]);
}

SourceText Trimmed(const SourceText& text, size_t begin, size_t end)
{
    while (begin < end && IsIn(text.Chars()[begin], Blanks))
        ++begin;
    while (begin < end && IsIn(text.Chars()[end - 1], Blanks))
        --end;
    return text.Slice(begin, end);
}

// A cursor over text whose parts are separated by commas, line ends and the character `separator`.
struct ListCursor
{
    // Covers the text between a pair of brackets. A punctuation mark directly after the opening bracket, as in {|a|b},
    // replaces the usual separator.
    static ListCursor Inside(const SourceText& text, size_t opening, char separator)
    {
        const char first = text.Chars()[opening + 1];
        return {text, opening + 1, ClosingOf(text, opening), IsIn(first, "`~!@%^&*|:;?") ? first : separator};
    }

    char Next() const { return text.Chars()[at]; }
    bool IsAtSeparator() const { return at == end || Next() == separator || IsIn(Next(), ",\n"); }

    size_t AfterAll(std::string_view set) const { return std::min(end, text.Chars().find_first_not_of(set, at)); }

    /// Returns false if nothing but separators and blanks was left.
    bool SkipSeparators()
    {
        while (at < end && (IsAtSeparator() || IsIn(Next(), Blanks)))
            ++at;
        return at < end;
    }

    /// Moves past one character or, at an opening bracket or quote, past the matching closing one.
    void Advance()
    {
        if (IsIn(Next(), Openers))
            at = ClosingOf(text, at);
        else if (IsIn(Next(), Closers))
            Fail(text.At(at), "this {} closes nothing", Next());
        ++at;
    }

    const SourceText& text;
    size_t at, end;
    char separator;
};

SourceText TakeValue(ListCursor& rest)
{
    const size_t begin = rest.at;
    if (IsIn(rest.Next(), Openers))
    {
        rest.Advance();
        if (const size_t next = rest.AfterAll(" \t"); next == rest.end || rest.text.Chars()[next] != ':')
            return rest.text.Slice(begin, rest.at);
    }
    while (!rest.IsAtSeparator())
        rest.Advance();
    return Trimmed(rest.text, begin, rest.at);
}

void Store(SettingTable& table, const SourceText& name, const SourceText& value)
{
    const auto [entry, isNew] = table.indexByLowercaseName.emplace(Lowercase(name.Chars()), table.settings.size());
    if (isNew)
        table.settings.push_back(std::make_shared<StoredSetting>());
    StoredSetting& setting = *table.settings[entry->second];
    const bool merges = !isNew && value.Chars().starts_with('[') && IsIn(setting.text.Chars()[0], "[{$");
    if (merges)
        return setting.text.Append(value);
    setting.name = name.Chars();
    setting.where = name.At(0);
    setting.text = value;
}

void TakeSetting(ListCursor& rest, SettingTable& table)
{
    const size_t begin = rest.at;
    while (!rest.IsAtSeparator() && rest.Next() != '=' && !IsIn(rest.Next(), Openers))
        rest.Advance();
    const SourceText name = Trimmed(rest.text, begin, rest.at);
    if (name.Chars().empty())
        Fail(rest.text.At(begin), "the name of a setting is missing before this {}", rest.Next());
    if (rest.IsAtSeparator())
    {
        SourceText yes;
        yes.Append("true", name.At(0));
        return Store(table, name, yes);
    }
    rest.at += rest.Next() == '=' ? 1 : 0;
    const size_t next = rest.AfterAll(Blanks);
    rest.at = next < rest.end && IsIn(rest.text.Chars()[next], "[{(") ? next : rest.AfterAll(" \t");
    if (rest.IsAtSeparator())
        Fail(name.At(0), "{} has no value: for an empty one, write \"\"", name.Chars());
    Store(table, name, TakeValue(rest));
}

size_t RepeatCount(const SourceText& text)
{
    const size_t count = Parsed<size_t>(text.Chars()).value_or(SIZE_MAX);
    if (count > MostListItems)
        Fail(text.At(0), "a * must be followed by a whole number of repeats, up to the limit of {}", MostListItems);
    return count;
}
} // namespace

std::shared_ptr<StoredSetting> SettingTable::Find(std::string_view settingName) const
{
    const auto found = indexByLowercaseName.find(Lowercase(settingName));
    return found == indexByLowercaseName.end() ? nullptr : settings[found->second];
}

std::vector<std::string> SettingTable::Names() const
{
    std::vector<std::string> names;
    names.reserve(settings.size());
    for (const auto& setting : settings)
        names.push_back(setting->name);
    return names;
}

SourceText WithoutComments(const SourceText& text)
{
    const std::string& chars = text.Chars();
    SourceText kept;
    size_t begin = 0;
    bool isQuoted = false;
    bool isLineBlank = true;
    for (size_t i = 0; i < chars.size(); ++i)
    {
        if (!isQuoted && chars.compare(i, NoBreakSpace.size(), NoBreakSpace) == 0)
        {
            kept.Append(text.Slice(begin, i));
            kept.Append(" ", text.At(i));
            begin = ++i + 1;
            continue;
        }
        if (chars[i] == '#' && (isLineBlank || (!isQuoted && (i == begin || IsIn(chars[i - 1], Blanks)))))
        {
            kept.Append(text.Slice(begin, i));
            begin = i = std::min(chars.find('\n', i), chars.size());
        }
        isQuoted = isQuoted != (chars[i] == '"');
        isLineBlank = chars[i] == '\n' || (isLineBlank && IsIn(chars[i], Blanks));
    }
    kept.Append(text.Slice(begin, chars.size()));
    return kept;
}

SourceText Bare(const SourceText& text)
{
    const SourceText trimmed = Trimmed(text, 0, text.Chars().size());
    const std::string& chars = trimmed.Chars();
    const bool isQuoted = chars.starts_with('"') && chars.find('"', 1) == chars.size() - 1;
    return isQuoted ? trimmed.Slice(1, chars.size() - 1) : trimmed;
}

std::shared_ptr<SettingTable> ParseSettings(const SourceText& text, std::string name, Position where)
{
    auto table = std::make_shared<SettingTable>();
    table->name = std::move(name);
    table->where = std::move(where);
    // A block that was merged from several definitions has one pair of brackets for each of them.
    for (ListCursor rest{text, 0, text.Chars().size(), ';'}; rest.SkipSeparators();)
    {
        if (!IsIn(rest.Next(), "[{"))
        {
            TakeSetting(rest, *table);
            continue;
        }
        for (ListCursor inside = ListCursor::Inside(text, rest.at, ';'); inside.SkipSeparators();)
            TakeSetting(inside, *table);
        rest.Advance();
    }
    return table;
}

std::vector<std::shared_ptr<StoredSetting>> ParseItems(const SourceText& text, const std::string& name)
{
    const std::string& chars = text.Chars();
    const bool isEnclosed = IsIn(chars[0], "[{(") && ClosingOf(text, 0) == chars.size() - 1;
    const bool isOneBlock = isEnclosed && chars[0] != '(' && chars.find('=') < chars.find_first_of("[{", 1);
    ListCursor rest =
        isEnclosed && !isOneBlock ? ListCursor::Inside(text, 0, ':') : ListCursor{text, 0, chars.size(), ':'};
    std::vector<std::shared_ptr<StoredSetting>> items;
    for (size_t count = 0; rest.SkipSeparators();)
    {
        const size_t begin = rest.at;
        while (!rest.IsAtSeparator() && rest.Next() != '*')
            rest.Advance();
        StoredSetting& item = *items.emplace_back(std::make_shared<StoredSetting>());
        item.name = name;
        item.where = text.At(begin);
        item.text = text.Slice(begin, rest.at);
        if (!rest.IsAtSeparator())
        {
            const size_t afterStar = rest.at + 1;
            while (!rest.IsAtSeparator())
                rest.Advance();
            item.repeats = RepeatCount(Trimmed(text, afterStar, rest.at));
        }
        count += std::max<size_t>(item.repeats, 1);
        if (count > MostListItems)
            Fail(item.where, "{} has more items than the limit of {}", name, MostListItems);
    }
    return items;
}
} // namespace lockstep::brainscript
