#include "Serialization/Checksum.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

namespace lockstep
{
struct Checksum::State
{
    XXH3_state_t hash;
};

Checksum::Checksum() : m_state(std::make_unique<State>())
{
    XXH3_64bits_reset(&m_state->hash);
}

Checksum::~Checksum() = default;

void Checksum::Add(std::span<const std::byte> bytes)
{
    XXH3_64bits_update(&m_state->hash, bytes.data(), bytes.size());
}

std::string Checksum::Text() const
{
    return fmt::format("{:0{}x}", XXH3_64bits_digest(&m_state->hash), Digits);
}
} // namespace lockstep
