#include "BrainScript/Text/Error.h"

namespace lockstep::brainscript
{
namespace
{
constexpr size_t NotesAtEachEnd = 6;

std::string Paragraph(std::string_view kind, const Position& position, std::string_view message)
{
    return fmt::format("{}{}{}: {}\n{}", position.Where(), position.file ? ": " : "", kind, message,
                       position.Excerpt());
}
} // namespace

std::string Diagnostic(std::string_view kind, const Position& position, std::string_view message,
                       const std::vector<Note>& chain)
{
    std::string text = Paragraph(kind, position, message);
    for (size_t i = 0; i < chain.size(); ++i)
        if (i < NotesAtEachEnd || i + NotesAtEachEnd >= chain.size())
            text += Paragraph("note", chain[i].position, chain[i].text);
        else if (i == NotesAtEachEnd)
            text += fmt::format("note: {} more are left out\n", chain.size() - 2 * NotesAtEachEnd);
    text.pop_back();
    return text;
}
} // namespace lockstep::brainscript
