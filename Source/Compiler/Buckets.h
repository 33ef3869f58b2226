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
    bool isTable = false; ///< It has one member, whose gradient may come as rows.
};

/// In the order in which the backward pass finishes them. The first is small, so that communication starts early.
/// Each can be divided into `shares` equal parts. The gradients that `tables` lists come last, each by itself.
std::vector<Bucket> CutIntoBuckets(std::span<const Gradient> gradients, size_t shares = 1,
                                   std::span<const size_t> tables = {});
} // namespace lockstep::compiler
