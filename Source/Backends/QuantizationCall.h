// Packing a matrix into a few bits an element, and unpacking sums of such, as they are handed to a back end.
#pragma once

#include "Kernels/Quantization.h"
#include "Tensor/Elements.h"

namespace lockstep
{
/// Packs values plus residues, and leaves what the rounding loses in the residues.
struct PackCall
{
    DataType element;
    PackedLayout layout;
    const void* values;
    void* residues;
    void* packed;
};

/// A sum of several terms has one stripe.
struct UnpackCall
{
    DataType element;
    PackedLayout layout;
    PackedTerms terms;
    void* packed;
    void* sums;
};
} // namespace lockstep
