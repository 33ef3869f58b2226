// Breaks long lines of generated code.
#include "BrainScript/Port/Code.h"

#include <cstring>

namespace lockstep::brainscript::port
{
namespace
{
constexpr size_t LineWidth = 120;

// The indices of the brackets and commas of a line that are outside its string literals.
std::vector<size_t> Punctuation(std::string_view line)
{
    std::vector<size_t> indices;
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
            indices.push_back(i);
    }
    return indices;
}

// Returns where the item after a comma ends: at the next comma of the same list, or at the end of the list.
size_t EndOfItem(std::string_view line, const std::vector<size_t>& indices, size_t comma)
{
    int depth = 0;
    for (size_t i = comma + 1; i < indices.size(); ++i)
    {
        const char mark = line[indices[i]];
        depth += mark == '(' || mark == '{' ? 1 : mark == ',' ? 0 : -1;
        if (depth < 0 && line.substr(indices[i]).starts_with(")->"))
            return indices[i] + std::strlen(")->ReplacePlaceholders({");
        if (mark == ',' && depth <= 0)
            return indices[i] + 1;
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
    const std::vector<size_t> indices = Punctuation(line);
    std::string text;
    size_t lineStart = 0;
    size_t done = 0;
    std::vector<List> open{{indent, false}};
    const auto breakLine = [&] {
        text += '\n';
        lineStart = text.size();
        text.append(open.back().column, ' ');
    };
    for (size_t i = 0; i < indices.size(); ++i)
    {
        text += line.substr(done, indices[i] + 1 - done);
        done = indices[i] + 1;
        const size_t column = text.size() - lineStart;
        const bool overflows = column + EndOfItem(line, indices, i) - done > LineWidth;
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
