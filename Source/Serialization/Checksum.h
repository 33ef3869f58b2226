// A 64-bit xxHash (XXH3) of bytes that arrive in pieces.
#pragma once

#include <memory>
#include <span>
#include <string>

namespace lockstep
{
class Checksum
{
public:
    static constexpr size_t Digits = 16;

    Checksum();
    ~Checksum();

    void Add(std::span<const std::byte> bytes);

    /// Returns the checksum of all bytes so far, in hexadecimal.
    std::string Text() const;

private:
    struct State;
    std::unique_ptr<State> m_state;
};
} // namespace lockstep
