// A file in CNTK's text format (CTF) as a DataFile.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/DataFile.h"

namespace lockstep
{
/// The streams that a CTFDeserializer declares, in the order of their names. Throws if they cannot be read together.
std::vector<StreamFormat> CtfStreamsOf(const CNTK::Deserializer& deserializer);

std::unique_ptr<DataFile> OpenCtfFile(const std::string& path, const std::vector<StreamFormat>& streams,
                                      size_t chunkBytes, const OpenOptions& options);
} // namespace lockstep
