// One pass over a data file, for the tools. It keeps no index.
#pragma once

#include "Lockstep/DataFiles.h"
#include "Readers/Text/CtfSequences.h"

#include <functional>

namespace lockstep
{
CNTK::DataFileFormat SniffFormat(const InputFile& file);

/// The declared streams or, without any, those that the samples suggest, up to the first line that cannot be split.
std::vector<StreamFormat> DeclaredOrInferred(const std::shared_ptr<const InputFile>& file,
                                             const std::vector<CNTK::StreamConfiguration>& declared);

/// Each counts into `summary` as it goes, and throws at the first fault. `visit` returns whether to go on.
void SurveyCtf(const std::shared_ptr<const InputFile>& file, std::span<const StreamFormat> streams,
               CNTK::DataFileSummary& summary, const std::function<bool(const CtfSequence&)>& visit = {});
void SurveyCbf(const InputFile& file, CNTK::DataFileSummary& summary);
void SurveyImages(const std::string& path, CNTK::DataFileSummary& summary);
} // namespace lockstep
