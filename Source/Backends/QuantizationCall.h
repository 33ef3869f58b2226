// The arguments for quantizing a matrix, and for summing quantized matrices. Kernels/Quantization.h has the arithmetic.
#pragma once

#include "Kernels/Quantization.h"
#include "Tensor/Elements.h"

namespace lockstep
{
/// Quantizes values + residues into `packed`, and stores the rounding error in the residues.
struct PackCall
{
    DataType element;
    PackedLayout layout;
    const void* values;
    void* residues;
    void* packed;
};

/// Decodes the packed terms and stores their sum in `sums`. If there are several terms, the layout must have one
/// stripe.
struct UnpackCall
{
    DataType element;
    PackedLayout layout;
    PackedTerms terms;
    void* packed;
    void* sums;
};
} // namespace lockstep
