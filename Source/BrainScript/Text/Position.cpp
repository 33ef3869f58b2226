#include "BrainScript/Text/Position.h"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep::brainscript
{
namespace
{
constexpr size_t ExcerptReach = 120;

bool StartsCharacter(char byte)
{
    return (byte & 0xC0) != 0x80;
}

std::string_view TextBefore(const Position& position)
{
    return position.file ? std::string_view(position.file->text).substr(0, position.offset) : "";
}

std::string_view LineBefore(const Position& position)
{
    const std::string_view before = TextBefore(position);
    return before.substr(before.rfind('\n') + 1);
}
} // namespace

size_t Position::Line() const
{
    return static_cast<size_t>(std::ranges::count(TextBefore(*this), '\n')) + 1;
}

size_t Position::Column() const
{
    return static_cast<size_t>(std::ranges::count_if(LineBefore(*this), StartsCharacter)) + 1;
}

std::string Position::Where() const
{
    return file ? fmt::format("{}:{}:{}", file->name, Line(), Column()) : "";
}

std::string Position::Excerpt() const
{
    if (!file)
        return "";
    std::string_view left = LineBefore(*this);
    left.remove_prefix(left.size() - std::min(left.size(), ExcerptReach));
    const std::string_view right = std::string_view(file->text).substr(TextBefore(*this).size(), ExcerptReach);
    std::string margin;
    for (const char byte : left)
        if (StartsCharacter(byte))
            margin += byte == '\t' ? '\t' : ' ';
    return fmt::format("    {}{}\n    {}^\n", left, right.substr(0, right.find('\n')), margin);
}
} // namespace lockstep::brainscript
