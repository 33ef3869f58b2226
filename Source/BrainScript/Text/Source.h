// Text that remembers where it was written.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::brainscript
{
struct SourceFile
{
    std::string name; ///< A path, or words such as "command line".
    std::string text;
    bool isLibrary = false; ///< An error points at the user's code rather than into this.
};

struct Position
{
    std::shared_ptr<const SourceFile> file; ///< Null if the place is unknown.
    size_t offset = 0;

    size_t Line() const;
    size_t Column() const;

    /// "file:line:column".
    std::string Where() const;

    /// The source line and a caret under the column, each indented and ended by a newline.
    std::string Excerpt() const;
};

/// Characters that may have been put together from several places, as by `include` and `$variable$`.
class SourceText
{
public:
    SourceText() = default;

    /// A whole text. It drops a byte-order mark, decodes UTF-16, and turns CRLF into LF.
    SourceText(std::string name, std::string_view bytes, bool isLibrary = false);

    /// Throws an Error at `namedAt` if the file cannot be read.
    static SourceText Read(const std::filesystem::path& path, const Position& namedAt = {});

    const std::string& Chars() const { return m_chars; }
    Position At(size_t offset) const;
    SourceText Slice(size_t begin, size_t end) const;

    void Append(const SourceText& other);

    /// `chars` stand in a file from `start` on.
    void Append(std::string_view chars, const Position& start);

private:
    struct Piece
    {
        size_t offset;
        Position start;
    };

    std::string m_chars;
    std::vector<Piece> m_pieces;
};

/// A path as a config gives it, perhaps with backslashes.
std::filesystem::path PortablePath(std::string path);
} // namespace lockstep::brainscript
