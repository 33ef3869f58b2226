// Joins two data files by sequence id, so that they can be read as one.
#pragma once

#include "Readers/DataFile.h"

namespace lockstep
{
/// The result has the order and the chunks of the first file, and the streams of both. A sequence that only one of the
/// files has is left out, with a warning.
std::unique_ptr<DataFile> JoinFiles(std::unique_ptr<DataFile> first, std::unique_ptr<DataFile> second,
                                    const OpenOptions& options);
} // namespace lockstep
