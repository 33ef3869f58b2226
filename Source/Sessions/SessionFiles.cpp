#include "Sessions/SessionFiles.h"

#include "Checkpoints/CheckpointFiles.h"

#include <cctype>
#include <charconv>
#include <map>
#include <optional>

namespace lockstep
{
namespace fs = std::filesystem;

namespace
{
// Returns nothing for a checkpoint of CNTK or of an earlier version. That also goes for a damaged checkpoint, which
// must be reported when it is restored rather than passed over.
std::optional<std::string> RecordedNumber(const fs::path& checkpoint)
{
    try
    {
        const OpenedDictionary state = CheckpointFiles(checkpoint).PeekState();
        if (const Dictionary* session = SessionEntry.FindIn(state.content))
            return ToUtf8(Entry<std::wstring>(*session, SessionNumberKey));
        return state.seal == Seal() ? std::nullopt : std::optional(std::string());
    }
    catch (const std::runtime_error&)
    {
        return std::nullopt;
    }
}

// Returns the numbers that follow `name` in the names of state files, from the highest down.
std::map<size_t, std::string, std::greater<>> NumbersAfter(const fs::path& name)
{
    std::map<size_t, std::string, std::greater<>> numbers;
    const fs::path folder = name.has_parent_path() ? name.parent_path() : ".";
    if (!fs::exists(folder))
        return numbers;
    const std::string stem = name.filename();
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    {
        const std::string file = entry.path().filename();
        if (!file.starts_with(stem))
            continue;
        size_t number = 0;
        const char* start = file.data() + stem.size();
        const auto [end, error] = std::from_chars(start, file.data() + file.size(), number);
        const std::string digits(start, end);
        if (const std::string_view suffix(end); error == std::errc() && digits == std::to_string(number) &&
                                                (suffix == ".ckp" || suffix == ".ckp.committed"))
            numbers[number] = digits;
    }
    return numbers;
}
} // namespace

fs::path LatestCheckpoint(const fs::path& name, bool keepsAll)
{
    const CheckpointFiles plain(name);
    if (plain.Exist() && !keepsAll)
        return name;
    const bool trustsNames = keepsAll || std::isdigit(static_cast<unsigned char>(name.native().back())) == 0;
    for (const auto& [number, digits] : NumbersAfter(name))
    {
        const CheckpointFiles numbered(name.string() + digits);
        if (numbered.Exist() && RecordedNumber(numbered.ModelPath()).value_or(trustsNames ? digits : "") == digits)
            return plain.Exist() && numbered.WrittenAt() <= plain.WrittenAt() ? name : numbered.ModelPath();
    }
    return plain.Exist() ? name : fs::path();
}

void RequireOwnNumberedName(const fs::path& name, const std::string& number)
{
    if (const std::string numbered = name.string() + number; RecordedNumber(numbered).value_or(number) != number)
        ThrowRuntimeError("checkpoint {} of '{}' would replace '{}', which another run saved under that name: move it, "
                          "or end this session's name with a dash",
                          number, name.string(), numbered);
}
} // namespace lockstep
