// A place in a config file, as an error message shows it.
#pragma once

#include <memory>
#include <string>

namespace lockstep::brainscript
{
struct SourceFile
{
    std::string name; ///< A path, or words such as "command line".
    std::string text;
    bool isLibrary = false; ///< Set for built-in BrainScript. Errors point at the user's call instead.
};

struct Position
{
    std::shared_ptr<const SourceFile> file; ///< Null if the location is unknown.
    size_t offset = 0;

    size_t Line() const;
    size_t Column() const;

    /// Returns "file:line:column".
    std::string Where() const;

    /// Returns the source line and a caret under the column, as two indented lines.
    std::string Excerpt() const;
};
} // namespace lockstep::brainscript
