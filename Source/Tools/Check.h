// `lockstep check`: whether several workers train the model that one trains.
#pragma once

#include "Tools/Launch.h"

#include <filesystem>

namespace lockstep::tools
{
struct CheckOptions
{
    std::optional<size_t> steps;
    std::optional<double> tolerance;
};

/// Prints the verdict and returns the exit status. It must be called in a reaper.
int Check(const Launch& launch, const CheckOptions& options);

struct CheckResult
{
    bool agrees;
    std::string text;
};

/// Of what the library has recorded in the two folders. Training/Recorder.h describes the files.
CheckResult CompareRecords(const std::filesystem::path& ofOne, const std::filesystem::path& ofMany, size_t workers,
                           std::optional<double> tolerance);

/// Whether the rank went on training after the last step that it was to record.
bool HasMoreSteps(const std::filesystem::path& folder, size_t rank);
} // namespace lockstep::tools
