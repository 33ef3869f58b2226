// The checkpoints of a TrainingSession. One that keeps them all appends a number to the name, and records that number
// in the checkpoint, because the name alone cannot tell checkpoint 2 of "seed1" from the checkpoint of "seed12".
#pragma once

#include "Serialization/Entries.h"

#include <filesystem>

namespace lockstep
{
/// An entry of the state file. It has the number, which is empty under the plain name, and the session's counts.
constexpr Extension SessionEntry{L"lockstep_session", 1};
constexpr const wchar_t* SessionNumberKey = L"number";

/// Returns `name` if that checkpoint exists, or else `name` with the highest number that does, or else an empty path.
/// With `keepsAll`, the numbered one also wins if it was written later, as when a finished run is extended.
std::filesystem::path LatestCheckpoint(const std::filesystem::path& name, bool keepsAll);

/// Throws if `name` with `number` appended is a checkpoint that was saved under another name.
void RequireOwnNumberedName(const std::filesystem::path& name, const std::string& number);
} // namespace lockstep
