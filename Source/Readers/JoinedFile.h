// Two files as one.
#pragma once

#include "Readers/DataFile.h"

namespace lockstep
{
/// It has the order and the chunks of the first, and the streams of both, matched by sequence id. Sequences that the
/// second lacks are left out, with a warning.
std::unique_ptr<DataFile> JoinFiles(std::unique_ptr<DataFile> first, std::unique_ptr<DataFile> second,
                                    const OpenOptions& options);
} // namespace lockstep
