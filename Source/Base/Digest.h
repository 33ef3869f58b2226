// A quick 64-bit hash that needs no buffer. Saved files hold its values, so the formula must never change.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace lockstep
{
/// Returns the digest of what `digest` stands for, followed by `word`.
constexpr uint64_t Mix(uint64_t digest, uint64_t word)
{
    const uint64_t product = (digest + 0x9E3779B97F4A7C15 + word) * 0xBF58476D1CE4E5B9;
    return (product ^ (product >> 31)) * 0x94D049BB133111EB;
}

inline uint64_t MixBytes(uint64_t digest, std::string_view bytes)
{
    const size_t size = bytes.size();
    const char* const data = bytes.data();
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
    {
        uint64_t word = 0;
        std::memcpy(&word, data + at, size - at < sizeof word ? size - at : sizeof word);
        digest = Mix(digest, word);
    }
    return Mix(digest, size);
}
} // namespace lockstep
