#include "BrainScript/Text/Words.h"

#include <boost/locale/encoding_utf.hpp>

#include <algorithm>

namespace lockstep::brainscript
{
namespace
{
constexpr size_t MostEdits = 2;

// Swapping two adjacent letters counts as one edit.
size_t EditDistance(const std::string& typed, const std::string& meant)
{
    if (typed.size() > meant.size() + MostEdits || meant.size() > typed.size() + MostEdits || typed.size() > 100)
        return MostEdits + 1;
    std::vector distance(typed.size() + 1, std::vector<size_t>(meant.size() + 1));
    for (size_t i = 0; i <= typed.size(); ++i)
        for (size_t j = 0; j <= meant.size(); ++j)
        {
            size_t& edits = distance[i][j] = std::max(i, j);
            if (i == 0 || j == 0)
                continue;
            const bool same = typed[i - 1] == meant[j - 1];
            edits = std::min({distance[i - 1][j] + 1, distance[i][j - 1] + 1, distance[i - 1][j - 1] + (same ? 0 : 1)});
            if (i > 1 && j > 1 && typed[i - 1] == meant[j - 2] && typed[i - 2] == meant[j - 1])
                edits = std::min(edits, distance[i - 2][j - 2] + 1);
        }
    return distance.back().back();
}
} // namespace

std::optional<std::string> Nearest(std::string_view typed, const std::vector<std::string>& choices)
{
    const std::string word = Lowercase(typed);
    std::optional<std::string> nearest;
    size_t least = SIZE_MAX;
    for (const std::string& choice : choices)
    {
        const std::string meant = Lowercase(choice);
        const size_t edits = EditDistance(word, meant);
        const bool isClose = edits <= std::min(MostEdits, meant.size() / 2);
        const bool overlaps =
            std::min(word.size(), meant.size()) >= 3 && (word.starts_with(meant) || meant.starts_with(word));
        const size_t distance = isClose ? edits : MostEdits + 1;
        if ((isClose || overlaps) && distance < least)
        {
            least = distance;
            nearest = choice;
        }
    }
    return nearest;
}

std::string DidYouMean(std::string_view typed, const std::vector<std::string>& choices)
{
    const std::optional<std::string> nearest = Nearest(typed, choices);
    return nearest ? ": did you mean '" + *nearest + "'?" : "";
}

std::string Lowercase(std::string_view text)
{
    std::string lower(text);
    for (char& letter : lower)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lower;
}

std::wstring Wide(std::string_view utf8)
{
    return boost::locale::conv::utf_to_utf<wchar_t>(std::string(utf8));
}

std::string Narrow(std::wstring_view text)
{
    return boost::locale::conv::utf_to_utf<char>(std::wstring(text));
}
} // namespace lockstep::brainscript
