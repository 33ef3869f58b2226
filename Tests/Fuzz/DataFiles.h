// Properties that must hold when arbitrary bytes are read as a CTF or CBF file. Both libFuzzer and the unit tests check
// them.
#pragma once

#include "Base/Text.h"
#include "Lockstep/Deserializers.h"
#include "Readers/Binary/CbfWriter.h"
#include "Readers/Formats.h"
#include "Readers/Survey/Survey.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <source_location>
#include <sstream>

namespace fuzz
{
using namespace lockstep;

inline void Require(bool holds, std::source_location where = std::source_location::current())
{
    if (!holds)
        throw std::logic_error("the property on line " + std::to_string(where.line()) + " does not hold");
}

class MemoryFile
{
public:
    explicit MemoryFile(std::string_view bytes) : m_file(memfd_create("data", MFD_CLOEXEC))
    {
        Require(write(m_file, bytes.data(), bytes.size()) == std::ssize(bytes));
    }

    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile() { close(m_file); }

    std::string Path() const { return "/proc/self/fd/" + std::to_string(m_file); }

private:
    int m_file;
};

struct Contents
{
    size_t sequences = 0;
    uint64_t digest = 0; ///< A hash that does not depend on the order of a sparse sample's entries.

    bool operator==(const Contents&) const = default;

    void Add(const StreamFormat& format, const StreamSamples& samples, size_t length)
    {
        const size_t dimension = format.shape.TotalSize();
        const size_t count = samples.values.size();
        Require(length != 0);
        if (format.isSparse)
            Require(samples.starts.size() == length + 1 && std::ranges::is_sorted(samples.starts) &&
                    samples.starts.back() == count && samples.indices.size() == count);
        else
            Require(count == length * dimension);
        digest = digest * 1000003 + length;
        for (size_t i = 0; i < count; ++i)
        {
            const size_t index = format.isSparse ? static_cast<size_t>(samples.indices[i]) : i;
            Require(!format.isSparse || index < dimension);
            digest += (index + 1) * std::bit_cast<uint32_t>(samples.values[i]);
        }
    }
};

/// Reads a whole file, or returns nullopt if opening it fails with a message that names the file. Once a file has
/// opened, all of it must be readable.
inline std::optional<Contents> ReadAll(const std::string& path, const std::function<std::unique_ptr<DataFile>()>& open)
{
    std::unique_ptr<DataFile> file;
    try
    {
        file = open();
    }
    catch (const std::runtime_error& error)
    {
        Require(std::string_view(error.what()).starts_with(path + ":"));
        return std::nullopt;
    }
    Contents contents;
    const size_t streams = file->streams.size();
    for (size_t index = 0; index < file->chunks.size(); ++index)
    {
        const std::shared_ptr<const Chunk> chunk = file->Load(index);
        for (size_t sequence = 0; sequence < file->chunks[index].sequences; ++sequence, ++contents.sequences)
        {
            std::vector<StreamSamples> samples(streams);
            chunk->Read(sequence, {}, samples);
            for (size_t stream = 0; stream < streams; ++stream)
                contents.Add(file->streams[stream], samples[stream], chunk->LengthOf(sequence, stream, streams));
        }
    }
    Require(contents.sequences != 0);
    return contents;
}

inline std::optional<Contents> ReadCbf(std::string_view bytes, size_t maxErrors = 0)
{
    const MemoryFile file(bytes);
    return ReadAll(file.Path(),
                   [&] { return OpenCbf(CNTK::CBFDeserializer(ToWide(file.Path())), {maxErrors, false}); });
}

/// Returns whether the file is accepted.
inline bool CheckCbf(std::string_view bytes)
{
    const std::optional<Contents> strict = ReadCbf(bytes);
    const std::optional<Contents> lenient = ReadCbf(bytes, 3);
    Require(!strict || strict == lenient);
    return strict.has_value();
}

/// Returns whether the file is accepted. If so, it must have the same contents with any chunk size, and after
/// conversion to CBF.
inline bool CheckCtf(std::string_view bytes)
{
    const MemoryFile text(bytes);
    const std::string path = text.Path();
    const auto file = std::make_shared<const InputFile>(path);
    std::vector<StreamFormat> streams{{L"t", "t", CNTK::NDShape{2}}, {L"w", "w", CNTK::NDShape{5}, true, true}};
    const auto read = [&](size_t chunkBytes, size_t maxErrors) {
        return ReadAll(path, [&] { return OpenCtfFile(path, streams, chunkBytes, {maxErrors, false}); });
    };
    Require(read(40, 3) == read(1 << 20, 3));

    std::ostringstream converted;
    try
    {
        streams = DeclaredOrInferred(file, {});
        CNTK::DataFileSummary summary;
        CbfWriter writer(converted, streams, 100);
        SurveyCtf(file, streams, summary, [&](const CtfSequence& sequence) {
            writer.AddSequence(sequence.samples, std::ranges::max(sequence.lengths));
            return true;
        });
        writer.Finish();
    }
    catch (const std::runtime_error&)
    {
        return false;
    }
    const std::optional<Contents> contents = read(40, 0);
    Require(contents && contents == ReadCbf(converted.str()));
    return true;
}
} // namespace fuzz
