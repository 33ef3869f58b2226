// Looking into a data file, and converting one, without the program that reads it.
#pragma once

#include "Lockstep/MinibatchSource.h"

namespace CNTK
{
/// The formats of the data files that a source can read.
enum class DataFileFormat
{
    None,         ///< The file is not in any of these formats. It may be a model, for example.
    CTF,          ///< CNTK's text format.
    CBF,          ///< CNTK's binary format.
    ImageMap,     ///< A list of image paths and labels.
    Base64Images, ///< A list of labels and images in base 64.
};

/// What one stream of a data file holds.
struct DataStreamSummary
{
    std::wstring name;     ///< The stream's name.
    NDShape shape;         ///< The shape of a sample. A dimension in which the images differ is FreeDimension.
    bool isSparse = false; ///< Whether the stream is stored as indices and values.
    size_t samples = 0;    ///< The number of samples in all sequences.
    size_t values = 0;     ///< The number of stored values, which for a sparse stream leaves out the implicit zeros.
};

/// What a data file holds.
struct DataFileSummary
{
    DataFileFormat format = DataFileFormat::None; ///< The format of the file.
    std::vector<DataStreamSummary> streams;       ///< An entry for each stream.
    size_t sequences = 0;                         ///< The number of sequences.

    /// The first error that a reader would report, or an empty string. The counts cover the data before that error.
    std::wstring fault;
};

/// Identifies a file by its first bytes, not by its name. Returns None for a missing file or a pipe.
CNTK_API DataFileFormat DataFileFormatOf(const std::wstring& fileName);

/// Checks and counts the whole file, and every image that it lists, in bounded memory. Malformed data is reported in
/// `fault`, not thrown. `streams` may be given only for a CTF file; without it, the streams are inferred from the
/// samples.
CNTK_API DataFileSummary InspectDataFile(const std::wstring& fileName,
                                         const std::vector<StreamConfiguration>& streams = {});

/// Converts a CTF file to CBF, in chunks of about `chunkBytes`, and returns what was written. Streams are stored under
/// their names, not their aliases; without `streams`, they are inferred. Malformed data throws, and leaves any older
/// output file unchanged. A data file of another format is never replaced.
CNTK_API DataFileSummary ConvertCTFToCBF(const std::wstring& ctfFileName, const std::wstring& cbfFileName,
                                         const std::vector<StreamConfiguration>& streams = {},
                                         size_t chunkBytes = size_t{32} << 20);
} // namespace CNTK
