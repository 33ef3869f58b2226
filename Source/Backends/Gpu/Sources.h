// Generating the source of GPU kernels. It includes no header, since NVRTC has none, and indexes with 64 bits.
#pragma once

#include "IR/Instruction.h"

#include <string>

namespace lockstep::gpu
{
const char* TypeName(DataType element);

/// The start of every kernel: `T`, `Index`, `Arguments` with its accessors, and the vocabulary of LOCKSTEP_ELEMENT_OPS.
std::string Prelude(DataType element, size_t pointers, size_t numbers);

/// A kernel that calls the `Element(const Arguments&, Index)` in `body` for each index below its first number.
std::string EachElement(DataType element, size_t pointers, size_t moreNumbers, const std::string& body);

struct StridedAxis
{
    size_t extent;
    size_t stride;
};

/// An expression for the sum of coordinate times stride, given a flat index over `axes`. The first extent is ignored.
std::string Offset(const std::string& index, std::span<const StridedAxis> axes);

/// Coordinate c along an axis of the result reads coordinate c + shift of the source, or 0 where there is none.
struct RestagedAxis
{
    size_t extent;
    size_t sourceExtent;
    size_t sourceStride;
    ptrdiff_t shift = 0;
};

/// Transposes, pads and crops each row. Its pointers are the source and the result.
std::string RestageSource(DataType element, const std::vector<RestagedAxis>& axes);

/// The axes that put axis `order[i]` of `dims` in place i.
std::vector<RestagedAxis> Permuted(const ir::Dims& dims, const std::vector<size_t>& order);

/// The texts of headers in Kernels/.
extern const char* const UpdateRulesText;
extern const char* const QuantizationText;
extern const char* const AlignmentText;

/// One of these, with what it would get from the standard headers.
std::string WithoutHeaders(const char* text);
} // namespace lockstep::gpu
