// The numbers in a line's fields.
#pragma once

#include "Readers/DataFile.h"
#include "Readers/Text/CtfLine.h"

namespace lockstep
{
/// What is read as in CNTK, but deserves a warning. Each is the first of its kind, or empty.
struct CtfRemarks
{
    std::string padding;
    std::string overflow;
};

/// The index of the stream that the field belongs to, or the number of streams.
size_t StreamOf(const CtfField& field, std::span<const StreamFormat> streams);

/// Appends the field's sample or, if `samples` is null, only checks it. Throws a LineFault.
/// The field must lie in a line that has LineReader's slack after it.
void ReadCtfSample(const CtfField& field, const StreamFormat& stream, StreamSamples* samples, CtfRemarks& remarks);
} // namespace lockstep
