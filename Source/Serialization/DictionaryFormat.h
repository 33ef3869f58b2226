// Dictionaries as bytes. Stored.proto has the schema.
//
// A message cannot reach 2 GiB. Past that, the file holds LargeFileMark, the size of a message whose tensors have no
// elements, that message, and then the elements of each tensor in the message's order. All numbers are little-endian.
//
// The two files of a checkpoint are sealed: their first entry, which CNTK ignores, holds a checksum of all the bytes
// after it and the id of the save. The reader checks the checksum, and leaves the entry out of the dictionary.
#pragma once

#include "Lockstep/DataType.h"
#include "Lockstep/Dictionary.h"
#include "Serialization/Entries.h"

#include <bit>
#include <filesystem>
#include <functional>
#include <optional>

namespace lockstep
{
static_assert(std::endian::native == std::endian::little);

constexpr uint32_t LargeFileMark = 0x636e746b;
constexpr size_t DictionaryVersion = 2;

/// How deeply dictionaries and lists may nest. A level takes three messages, so this stays within protobuf's limit of
/// 100.
constexpr size_t GreatestNesting = 32;

/// `T` is Dictionary or DictionaryValue. Tests lower `largeFrom`, the size from which elements follow the message.
template <typename T>
void WriteStored(std::ostream& stream, const T& content, size_t largeFrom = INT_MAX);

/// Reads the rest of the stream. Memory use stays in proportion to the stream's length, whatever sizes the data claims.
template <typename T>
T ReadStored(std::istream& stream);

constexpr Extension SealEntry{L"lockstep_seal", 1};

/// Both members are empty for a file without a seal.
struct Seal
{
    std::string id;
    std::string checksum;

    bool operator==(const Seal&) const = default;
};

/// Writes a dictionary with a seal to a stream that can seek. Without an `id`, the id is a checksum of the tensors
/// alone, so that runs which reach the same weights write the same id.
Seal WriteSealed(std::ostream& stream, const Dictionary& content, const std::optional<std::string>& id,
                 size_t largeFrom = INT_MAX);

/// Returns a file's seal without checking it. It is empty if the file is missing or unreadable.
Seal SealOf(const std::filesystem::path& path);

/// Returns a checksum of a value, including the elements of its tensors.
std::string ChecksumOf(const DictionaryValue& value);

struct OpenedDictionary
{
    Dictionary content; ///< Its tensors are deferred, and keep the file open.
    Seal seal;
};

/// Reads all of a file but the elements of its tensors. With `verifies`, it first checks the checksum, if there is one.
OpenedDictionary OpenStored(const std::filesystem::path& path, bool verifies = true);

/// Returns a dictionary's bytes without the elements of its tensors, to send to another rank.
std::string EncodeOutline(const Dictionary& content);

/// Undoes EncodeOutline. `makeTensor` is called for each tensor, in the order of TensorsIn.
Dictionary DecodeOutline(const std::string& outline,
                         const std::function<CNTK::NDArrayViewPtr(CNTK::DataType, const CNTK::NDShape&)>& makeTensor);

/// Returns the tensors of a dictionary, at any depth, in the order in which they are written.
std::vector<const CNTK::NDArrayView*> TensorsIn(const Dictionary& content);

/// Opens the file and calls `read` with it. Any error gets the file's name added.
void ReadFile(const std::wstring& name, const std::function<void(std::istream&)>& read);
} // namespace lockstep
