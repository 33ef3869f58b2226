// Schedules in CNTK's dictionaries.
#include "Lockstep/Schedules.h"

#include "Serialization/Entries.h"

#include <charconv>

using namespace lockstep;

namespace CNTK::Internal
{
namespace
{
constexpr const wchar_t* Type = L"TrainingParameterSchedule";
constexpr size_t Version = 2;
} // namespace

Dictionary ScheduleParts::Serialize() const
{
    Dictionary byEnd;
    for (const auto& [end, value] : values)
        byEnd.Add(std::to_wstring(end), value);
    Dictionary saved;
    saved.Add(L"version", Version, L"type", Type, L"epoch_size", epochSize, L"ref_mb_size", minibatchSize, L"schedule",
              byEnd);
    return saved;
}

ScheduleParts ScheduleParts::Deserialize(const Dictionary& dictionary)
{
    // Version 1 has a unit: 0 for a sample, and 1 for a minibatch of any size.
    const bool hasUnit = VersionOfType(dictionary, Version, Type) < 2;
    ScheduleParts parts{{},
                        Entry<size_t>(dictionary, L"epoch_size"),
                        hasUnit ? size_t{Entry<size_t>(dictionary, L"unit") == 0}
                                : Entry<size_t>(dictionary, L"ref_mb_size")};
    for (const auto& [key, value] : Entry<Dictionary>(dictionary, L"schedule"))
    {
        const std::string digits = ToUtf8(key);
        size_t end = 0;
        const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), end);
        if (error != std::errc() || rest != digits.data() + digits.size())
            ThrowRuntimeError("the saved schedule has '{}' in place of a count", digits);
        parts.values[end] = value;
    }
    if (parts.values.empty())
        ThrowRuntimeError("the saved schedule has no values");
    return parts;
}
} // namespace CNTK::Internal
