// Assembles a config from the command line and the files that it names.
#include "BrainScript/Config/Syntax.h"
#include "BrainScript/Text/Words.h"

#include <set>

namespace lockstep::brainscript
{
namespace
{
namespace fs = std::filesystem;

// Returns the value if the line is `key = value`.
std::optional<SourceText> ValueAfter(std::string_view key, const SourceText& line)
{
    const size_t equals = line.Chars().find('=');
    if (equals == std::string::npos || Lowercase(Bare(line.Slice(0, equals)).Chars()) != key)
        return std::nullopt;
    return Bare(line.Slice(equals + 1, line.Chars().size()));
}

// Returns the paths if the line is `key = a+b`. A value that names an existing file is not split at its plus signs.
std::optional<std::vector<SourceText>> PathsAfter(std::string_view key, const SourceText& line)
{
    const std::optional<SourceText> value = ValueAfter(key, line);
    if (!value)
        return std::nullopt;
    const SourceText& list = *value;
    const std::string& chars = list.Chars();
    if (std::error_code ignored; fs::exists(PortablePath(chars), ignored))
        return std::vector{list};
    std::vector<SourceText> paths;
    for (size_t begin = 0, end = 0; begin <= chars.size(); begin = end + 1)
    {
        end = std::min(chars.find('+', begin), chars.size());
        paths.push_back(Bare(list.Slice(begin, end)));
    }
    return paths;
}

class ConfigAssembler
{
public:
    void AddArgument(const SourceText& argument)
    {
        if (const std::optional<SourceText> folder = ValueAfter("currentdirectory", argument))
        {
            std::error_code error;
            fs::current_path(PortablePath(folder->Chars()), error);
            if (error)
                Fail(folder->At(0), "cannot change to '{}': {}", folder->Chars(), error.message());
        }
        const auto paths = PathsAfter("configfile", argument);
        if (!paths)
            return Add(argument, {}, 0);
        for (const SourceText& name : *paths)
        {
            const fs::path path = PortablePath(name.Chars());
            const SourceText text = SourceText::Read(path, name.At(0));
            if (!IsNew(path))
                Fail(name.At(0), "'{}' is part of the config already", path.string());
            config.folders.push_back(path.has_parent_path() ? path.parent_path() : ".");
            Add(text, path.parent_path(), 0);
        }
    }

    ConfigText config;

private:
    bool IsNew(const fs::path& path)
    {
        std::error_code isPipe;
        const fs::path real = fs::canonical(path, isPipe);
        return m_files.insert(isPipe ? path : real).second;
    }

    void Add(const SourceText& withComments, const fs::path& folder, size_t depth)
    {
        const SourceText text = WithoutComments(withComments);
        const std::string& chars = text.Chars();
        for (size_t begin = 0, end = 0; begin < chars.size(); begin = end + 1)
        {
            end = std::min(chars.find('\n', begin), chars.size());
            const SourceText line = text.Slice(begin, end);
            if (const auto paths = PathsAfter("include", line))
            {
                for (const SourceText& name : *paths)
                    Include(name, folder, depth + 1);
                continue;
            }
            config.text.Append(line);
            config.text.Append("\n", text.At(end));
            if (config.text.Chars().size() > MostConfigBytes)
                Fail(line.At(0), "the config is larger than the limit of {} MiB", MostConfigBytes >> 20);
        }
    }

    // CNTK looks only in the working folder, so that is tried before the folder of the including file. A file that is
    // already part of the config is skipped.
    void Include(const SourceText& name, const fs::path& folder, size_t depth)
    {
        if (!VariablesIn(name.Chars()).empty())
            Fail(name.At(0), "include= comes before variables are known, so it needs the path itself");
        if (depth > MostConfigNesting)
            Fail(name.At(0), "includes are nested beyond the limit of {}", MostConfigNesting);
        fs::path path = PortablePath(name.Chars());
        if (std::error_code ignored; !fs::exists(path, ignored) && fs::exists(folder / path, ignored))
            path = folder / path;
        const SourceText text = SourceText::Read(path, name.At(0));
        if (IsNew(path))
            Add(text, path.parent_path(), depth);
    }

    std::set<fs::path> m_files;
};
} // namespace

ConfigText ReadConfig(const std::vector<std::string>& arguments)
{
    ConfigAssembler assembler;
    for (const std::string& argument : arguments)
        assembler.AddArgument(SourceText("command line", argument));
    return std::move(assembler.config);
}
} // namespace lockstep::brainscript
