// Dictionaries as bytes. Stored.proto has the schema.
//
// A message cannot reach 2 GiB. Past that, the file holds LargeFileMark, the size of a message whose tensors have no
// elements, that message, and then the elements of each tensor in the message's order. All numbers are little-endian.
#pragma once

#include "Lockstep/Dictionary.h"

#include <bit>
#include <filesystem>
#include <functional>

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

/// Opens the file and calls `read` with it. Any error gets the file's name added.
void ReadFile(const std::wstring& name, const std::function<void(std::istream&)>& read);
} // namespace lockstep
