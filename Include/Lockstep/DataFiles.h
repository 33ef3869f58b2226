// Looking into a data file, and converting one, without the program that reads it.
#pragma once

#include "Lockstep/MinibatchSource.h"

namespace CNTK
{
enum class DataFileFormat
{
    None, ///< Not a data file: a model, perhaps.
    CTF,
    CBF,
    ImageMap,
    Base64Images,
};

struct DataStreamSummary
{
    std::wstring name;
    NDShape shape; ///< A dimension in which images differ is free.
    bool isSparse = false;
    size_t samples = 0;
    size_t values = 0; ///< Of a sparse stream, only those that are stored.
};

struct DataFileSummary
{
    DataFileFormat format = DataFileFormat::None;
    std::vector<DataStreamSummary> streams;
    size_t sequences = 0;

    /// What a reader would throw first, or nothing. The counts are of what comes before it.
    std::wstring fault;
};

/// Goes by the first bytes of the file, not by its name.
CNTK_API DataFileFormat DataFileFormatOf(const std::wstring& fileName);

/// Reads the whole file, and every image that it lists, in bounded memory.
/// A CTF file does not declare its streams. Without `streams`, they are inferred from its samples.
CNTK_API DataFileSummary InspectDataFile(const std::wstring& fileName,
                                         const std::vector<StreamConfiguration>& streams = {});

/// Writes the streams under their names, in chunks of about `chunkBytes`. Without `streams`, they are inferred.
/// The output appears whole or not at all: a fault throws, and leaves an older file as it was.
CNTK_API DataFileSummary ConvertCTFToCBF(const std::wstring& ctfFileName, const std::wstring& cbfFileName,
                                         const std::vector<StreamConfiguration>& streams = {},
                                         size_t chunkBytes = size_t{32} << 20);
} // namespace CNTK
