// Converts the text of a setting to a flag, a number, a list or a block.
#include "BrainScript/Config/Syntax.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

#include <climits>
#include <cmath>

namespace lockstep::brainscript
{
namespace
{
template <typename Number>
std::optional<Number> ParsedAs(std::string_view text)
{
    return Parsed<Number>(text.substr(text.starts_with('+') ? 1 : 0));
}

// A whole number may be written like a real number, such as 1e6 or 64.0.
std::optional<double> WholeNumberIn(std::string_view text, double least, double most)
{
    const std::optional<double> number = ParsedAs<double>(text);
    return number && *number == std::floor(*number) && *number >= least && *number <= most ? number : std::nullopt;
}
} // namespace

Setting::Setting(std::shared_ptr<StoredSetting> stored, std::shared_ptr<const Block> scope)
    : m_stored(std::move(stored)), m_scope(std::move(scope)), m_name(m_stored->name), m_where(m_stored->where),
      m_text(m_stored->expanded.value_or(Bare(m_stored->text)))
{
}

void Setting::Refuse(std::string_view complaint) const
{
    Fail(m_where, "{} {}", m_name, complaint);
}

void Setting::RefuseValue(std::string_view expected) const
{
    constexpr size_t mostShown = 60;
    const std::string shown = Text().substr(0, std::min(mostShown, Text().find('\n')));
    const Position value = m_text.At(0);
    std::vector<Note> chain;
    if (value.file != m_where.file || value.Line() != m_where.Line())
        chain.push_back({m_where, "it is used here"});
    throw Error(value, fmt::format("{} is '{}', but must be {}", m_name, shown, expected), chain);
}

bool Setting::Flag() const
{
    const std::string word = Lowercase(Text());
    if (word == "true" || word == "t" || word == "1")
        return true;
    if (word != "false" && word != "f" && word != "0" && !word.empty())
        RefuseValue("true or false");
    return false;
}

double Setting::Number() const
{
    if (const std::string word = Lowercase(Text()); word == "1#inf" || word == "1.#inf")
        return HUGE_VAL;
    const std::optional<double> number = ParsedAs<double>(Text());
    if (!number || std::isnan(*number))
        RefuseValue("a number");
    return *number;
}

int Setting::Integer() const
{
    const std::optional<double> number = WholeNumberIn(Text(), INT_MIN, INT_MAX);
    if (!number)
        RefuseValue("a whole number");
    return static_cast<int>(*number);
}

size_t Setting::Count(size_t least) const
{
    std::optional<size_t> count = ParsedAs<size_t>(Text());
    if (const std::optional<double> number = WholeNumberIn(Text(), 0, 1e18); number && !count)
        count = static_cast<size_t>(*number);
    if (!count || *count < least)
        RefuseValue(fmt::format("a whole number from {} up", least));
    return *count;
}

size_t Setting::Choice(const std::vector<std::string>& choices) const
{
    for (size_t i = 0; i < choices.size(); ++i)
        if (Lowercase(choices[i]) == Lowercase(Text()))
            return i;
    RefuseValue(fmt::format("one of {}{}", fmt::join(choices, ", "), DidYouMean(Text(), choices)));
}

std::vector<Setting> Setting::Items() const
{
    if (m_stored->items.empty())
        m_stored->items = ParseItems(m_text, m_name);
    std::vector<Setting> items;
    size_t bytes = 0;
    for (const std::shared_ptr<StoredSetting>& item : m_stored->items)
    {
        bytes += item->repeats * item->text.Chars().size();
        if (bytes > MostConfigBytes)
            Fail(item->where, "the repeats grow beyond the limit of {} MiB", MostConfigBytes >> 20);
        items.insert(items.end(), item->repeats, Setting(item, m_scope));
    }
    return items;
}

bool Setting::IsBlock() const
{
    return OpensBlock(m_text);
}

Block Setting::AsBlock() const
{
    if (!IsBlock())
        RefuseValue("a block in { } or [ ]");
    if (!m_stored->table)
        m_stored->table = ParseSettings(m_text, m_name, m_where);
    return {m_stored->table, m_scope};
}
} // namespace lockstep::brainscript
