// Cutting gradients into the flat buffers in which they travel.
#pragma once

#include "Compiler/Plan.h"

namespace lockstep::compiler
{
struct Bucket
{
    struct Member
    {
        size_t gradient = 0;
        size_t offset = 0; ///< In elements.
    };

    DataType element = DataType::Float;
    size_t size = 0;
    std::vector<Member> members;
};

/// In the order in which the backward pass finishes them. The first is small, so that communication starts early.
/// Each can be divided into `shares` equal parts.
std::vector<Bucket> CutIntoBuckets(std::span<const Gradient> gradients, size_t shares = 1);
} // namespace lockstep::compiler
