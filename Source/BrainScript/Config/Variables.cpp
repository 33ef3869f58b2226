// Replaces each `$name$` with the value of the top-level setting of that name.
#include "BrainScript/Config/Syntax.h"
#include "BrainScript/Text/Words.h"

namespace lockstep::brainscript
{
namespace
{
// `uses` lists the variables whose expansion led here, innermost first, for error messages.
const SourceText& ExpandedWithin(StoredSetting& setting, SettingTable& top, std::vector<Note>& uses)
{
    setting.wasRead = true;
    if (setting.expanded)
        return *setting.expanded;
    const SourceText text = Bare(setting.text);
    SourceText result;
    size_t done = 0;
    setting.isBeingExpanded = true;
    for (const auto& [begin, name] : VariablesIn(text.Chars()))
    {
        const Position where = text.At(begin);
        const std::shared_ptr<StoredSetting> variable = top.Find(name);
        if (!variable)
            throw Error(where,
                        fmt::format("neither the top level of the config nor the command line sets '{}'{}", name,
                                    DidYouMean(name, top.Names())),
                        uses);
        if (variable->isBeingExpanded)
            throw Error(where, fmt::format("the variable '{}' is defined by itself", name), uses);
        if (uses.size() >= MostConfigNesting)
            throw Error(where, fmt::format("variables are nested beyond the limit of {}", MostConfigNesting), uses);

        uses.insert(uses.begin(), {where, fmt::format("in the value of ${}$", name)});
        const SourceText& value = ExpandedWithin(*variable, top, uses);
        uses.erase(uses.begin());
        top.expandedBytes += value.Chars().size();
        if (top.expandedBytes > MostConfigBytes)
            throw Error(where, fmt::format("the variables grow beyond the limit of {} MiB", MostConfigBytes >> 20),
                        uses);
        // Empty pieces are not appended. Each would add a position without counting toward the limit on bytes.
        if (done != begin)
            result.Append(text.Slice(done, begin));
        if (!value.Chars().empty())
            result.Append(value);
        done = begin + name.size() + 2;
    }
    setting.isBeingExpanded = false;
    if (done != text.Chars().size() || result.Chars().empty())
        result.Append(text.Slice(done, text.Chars().size()));
    return setting.expanded.emplace(std::move(result));
}
} // namespace

std::vector<std::pair<size_t, std::string>> VariablesIn(const std::string& chars)
{
    std::vector<std::pair<size_t, std::string>> variables;
    for (size_t begin = chars.find('$'); begin != std::string::npos; begin = chars.find('$', begin + 1))
    {
        const size_t end = chars.find_first_of("$,/<>?;':\"[]{}\\|!@#%^&*()+=~` \t\n", begin + 1);
        const char first = chars[begin + 1];
        if (end == std::string::npos || chars[end] != '$' ||
            (std::isalpha(static_cast<unsigned char>(first)) == 0 && first != '_'))
            continue;
        variables.emplace_back(begin, chars.substr(begin + 1, end - begin - 1));
        begin = end;
    }
    return variables;
}

const SourceText& Expanded(StoredSetting& setting, SettingTable& top)
{
    std::vector<Note> uses;
    return ExpandedWithin(setting, top, uses);
}
} // namespace lockstep::brainscript
