// Opens the file that a deserializer describes, in any of the supported formats.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/DataFile.h"

namespace lockstep
{
/// Calls one of the functions below, according to the deserializer's "type".
std::unique_ptr<DataFile> OpenDataFile(const CNTK::Deserializer& deserializer, const OpenOptions& options);

std::unique_ptr<DataFile> OpenCtf(const CNTK::Deserializer& deserializer, const OpenOptions& options);
std::unique_ptr<DataFile> OpenCbf(const CNTK::Deserializer& deserializer, const OpenOptions& options);
std::unique_ptr<DataFile> OpenImages(const CNTK::Deserializer& deserializer, const OpenOptions& options);
} // namespace lockstep
