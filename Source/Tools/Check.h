// `lockstep check`, which tests whether a program trains the same model with several workers as with one.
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

/// Runs the program with one worker and then with several, each time in a scratch copy of the current folder, prints
/// the result of the comparison, and returns the exit status. It must be called inside RunInReaper.
int Check(const Launch& launch, const CheckOptions& options);

struct CheckResult
{
    bool agrees;
    std::string text;
};

/// Compares the updates that the library recorded in two folders, one from a single worker and one from `workers`
/// workers. Gradients/Recorder.h describes the files.
CheckResult CompareRecords(const std::filesystem::path& ofOne, const std::filesystem::path& ofMany, size_t workers,
                           std::optional<double> tolerance);

/// Returns whether the rank went on training after the last step that it was asked to record.
bool HasMoreSteps(const std::filesystem::path& folder, size_t rank);
} // namespace lockstep::tools
