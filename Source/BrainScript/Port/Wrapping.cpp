// The layout of long lines.
#include "BrainScript/Port/Code.h"

#include <cstring>

namespace lockstep::brainscript::port
{
namespace
{
constexpr size_t LineWidth = 120;

// The places of the brackets and commas of a line that are outside its string literals.
std::vector<size_t> Punctuation(std::string_view line)
{
    std::vector<size_t> places;
    bool isQuoted = false;
    for (size_t i = 0; i < line.size(); ++i)
    {
        if (line[i] == '"')
            isQuoted = !isQuoted;
        else if (isQuoted)
            i += line[i] == '\\' ? 1 : 0;
        else if (line.substr(i).starts_with("//"))
            break;
        else if (std::string_view("(){},").find(line[i]) != std::string_view::npos)
            places.push_back(i);
    }
    return places;
}

// How far the item after a comma goes: to the next comma of the same list, or to the list's end.
size_t EndOfItem(std::string_view line, const std::vector<size_t>& places, size_t comma)
{
    int depth = 0;
    for (size_t i = comma + 1; i < places.size(); ++i)
    {
        const char mark = line[places[i]];
        depth += mark == '(' || mark == '{' ? 1 : mark == ',' ? 0 : -1;
        if (depth < 0 && line.substr(places[i]).starts_with(")->"))
            return places[i] + std::strlen(")->ReplacePlaceholders({");
        if (mark == ',' && depth <= 0)
            return places[i] + 1;
    }
    return line.size();
}

std::string WrappedLine(std::string_view line)
{
    struct List
    {
        size_t column;
        bool hasLinePerItem;
    };

    const size_t indent = line.find_first_not_of(' ') + 4;
    const std::vector<size_t> places = Punctuation(line);
    std::string text;
    size_t lineStart = 0;
    size_t done = 0;
    std::vector<List> open{{indent, false}};
    const auto breakLine = [&] {
        text += '\n';
        lineStart = text.size();
        text.append(open.back().column, ' ');
    };
    for (size_t i = 0; i < places.size(); ++i)
    {
        text += line.substr(done, places[i] + 1 - done);
        done = places[i] + 1;
        const size_t column = text.size() - lineStart;
        const bool overflows = column + EndOfItem(line, places, i) - done > LineWidth;
        if (text.back() == '(' || text.back() == '{')
        {
            const bool isSequence = text.ends_with("Sequential({") || text.ends_with("ReplacePlaceholders({");
            const bool hangs = isSequence || (overflows && column > LineWidth * 2 / 3);
            const size_t outer =
                open.size() > 2 && !isSequence ? text.find_first_not_of(' ', lineStart) - lineStart + 4 : indent;
            open.push_back({hangs ? outer : column, isSequence});
            if (hangs)
                breakLine();
        }
        else if (text.back() != ',')
        {
            open.resize(std::max<size_t>(open.size() - 1, 1));
        }
        else if (done < line.size() && (overflows || open.back().hasLinePerItem))
        {
            breakLine();
            done += line[done] == ' ' ? 1 : 0;
        }
    }
    return text.append(line.substr(done));
}
} // namespace

std::string Wrapped(const std::string& text)
{
    std::string wrapped;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);)
        wrapped += (line.size() > LineWidth ? WrappedLine(line) : line) + '\n';
    return wrapped;
}
} // namespace lockstep::brainscript::port
