// The primitives and their attributes. Build.h has their shape rules.
#pragma once

#include "IR/RowTable.h"
#include "IR/Window.h"
#include "Kernels/ElementOps.h"

#include <limits>
#include <variant>

namespace lockstep::ir
{
/// Memory that the caller binds.
struct Input
{
    size_t slot = 0;
    auto operator<=>(const Input&) const = default;
};

struct Literal
{
    double value = 0;
    auto operator<=>(const Literal&) const = default;
};

/// 0, 1, 2, ... in memory order.
struct Iota
{
    auto operator<=>(const Iota&) const = default;
};

/// Uniform in [0, 1). Its operand holds each row's position, as a double.
struct Random
{
    uint64_t seed = 0;
    auto operator<=>(const Random&) const = default;
};

/// Its operands are broadcast to its type.
struct Elementwise
{
    ElementOp op = ElementOp::Copy;
    auto operator<=>(const Elementwise&) const = default;
};

/// Its operand, as a constant to differentiation.
struct Detach
{
    auto operator<=>(const Detach&) const = default;
};

/// To another element type.
struct Convert
{
    auto operator<=>(const Convert&) const = default;
};

enum class ReduceOp : uint8_t
{
    Sum,
    Max,
    Product,
};

/// The result of reducing nothing.
constexpr double NeutralOf(ReduceOp op)
{
    if (op == ReduceOp::Max)
        return -std::numeric_limits<double>::infinity();
    return op == ReduceOp::Sum ? 0 : 1;
}

/// Over the axes, and perhaps the rows, along which its type would be broadcast to its operand's.
struct Reduce
{
    ReduceOp op = ReduceOp::Sum;
    auto operator<=>(const Reduce&) const = default;
};

/// Shares its operand's memory. If it changes the layout, the plan is only valid for certain row counts.
struct Reshape
{
    auto operator<=>(const Reshape&) const = default;
};

/// Axis i of the result is axis `order[i]` of the operand.
struct Transpose
{
    std::vector<size_t> order;
    auto operator<=>(const Transpose&) const = default;
};

/// Copies a piece of each operand along one axis, and leaves zeros elsewhere. So it slices, pads and concatenates, and
/// is its own gradient. The pieces do not overlap in the result.
struct Splice
{
    struct Places
    {
        size_t first = 0;
        ptrdiff_t step = 1;

        size_t operator[](size_t i) const { return first + i * static_cast<size_t>(step); }
        auto operator<=>(const Places&) const = default;
    };

    struct Piece
    {
        size_t count = 0;
        Places from;
        Places to;
        auto operator<=>(const Piece&) const = default;
    };

    size_t axis = 0;
    std::vector<Piece> pieces;

    bool LeavesGaps(const Dims& result) const;
    auto operator<=>(const Splice&) const = default;
};

/// From a table of lists x entries x width and doubles of lists x picks, the entries that those name in their own list.
/// An index is rounded down, and one that is out of range gives zeros. A table without rows serves every row.
struct Gather
{
    auto operator<=>(const Gather&) const = default;
};

/// The reverse of Gather: from picked entries and their indices, a table in which they add up in a fixed order.
struct ScatterAdd
{
    auto operator<=>(const ScatterAdd&) const = default;
};

/// From a source, an index for each row, and a fill: the entry that each index names among all rows of the source, or
/// the fill if it is out of range. An entry is as large as a row of the result. The fill is one element, one entry, or
/// has the result's type.
struct GatherRows
{
    /// Unless it is 0, the indices are those of the rows this many steps earlier. Only then can it be on a cycle.
    ptrdiff_t delay = 0;

    /// A delay's indices need no bound, and in a scan the row counts are those of one step.
    size_t Entries(const Type& source, size_t width, RowCounts rows) const
    {
        return delay != 0 ? SIZE_MAX : source.Size(rows) / width;
    }

    auto operator<=>(const GatherRows&) const = default;
};

/// The reverse of GatherRows: the sum or the maximum, in a fixed order, of the rows that name each entry.
struct ScatterRows
{
    ReduceOp op = ReduceOp::Sum;
    auto operator<=>(const ScatterRows&) const = default;
};

/// Shares the memory of its operand, which may be added later and depend on it through a delay.
struct Feedback
{
    size_t id = 0; ///< Keeps those apart that have no operand yet.
    auto operator<=>(const Feedback&) const = default;
};

/// The places of the largest elements along the last axis, as doubles, largest first. Of equal elements the earlier
/// comes first, and NaN counts as minus infinity.
struct TopK
{
    auto operator<=>(const TopK&) const = default;
};

/// Works on whole sequences. It takes two values with a row for each step, and then the tables Length, FirstRow and
/// StepStart. Tokens are doubles, and -1 is none.
struct Alignment
{
    /// From the logarithm of each class's chance and the token that begins at each step: each class's chance given
    /// those tokens, and one more element, which at a sequence's first step is its loss.
    struct Ctc
    {
        size_t blank = 0;
        double delay = -1;
        auto operator<=>(const Ctc&) const = default;
    };

    /// From two tokens for each step: the edits that each sequence needs.
    struct Edits
    {
        float substitution = 1;
        float deletion = 1;
        float insertion = 1;
        auto operator<=>(const Edits&) const = default;
    };

    std::variant<Ctc, Edits> criterion;
    auto operator<=>(const Alignment&) const = default;
};

/// A matrix product for each row. If the operands have rows and the result has none, it is their sum.
struct MatMul
{
    bool transposeA = false;
    bool transposeB = false;
    auto operator<=>(const MatMul&) const = default;
};

/// A convolution relates three tensors, and each can be computed from the other two, in this order.
enum class ConvolutionPart : uint8_t
{
    Image,  ///< pixels x channels
    Kernel, ///< maps x (channels / groups) x taps; it has no rows
    Output, ///< pixels x maps
};

/// Computing the image or the kernel from an output gives the gradient of that operand.
struct Convolution
{
    ConvolutionPart computes = ConvolutionPart::Output;
    Window window;
    size_t channels = 1;
    size_t maps = 1;
    size_t groups = 1;
    auto operator<=>(const Convolution&) const = default;
};

enum class PoolKind : uint8_t
{
    Max,
    Average,
    AverageWithPadding,
};

/// Of a channels-last image.
struct Pool
{
    PoolKind kind = PoolKind::Max;
    Window window;
    auto operator<=>(const Pool&) const = default;
};

/// From a pool's operand and its result's gradient. Of several equal maxima, the first gets the gradient.
struct PoolGradient
{
    Pool pool;
    auto operator<=>(const PoolGradient&) const = default;
};

/// From an image and a value for each window, an image of zeros with those values where the windows have their maxima.
/// Of several that meet in a pixel, the last stays. As a gradient, it takes such an image to the windows' values.
struct Unpool
{
    Window window;
    bool isGradient = false;
    auto operator<=>(const Unpool&) const = default;
};

/// From an image of height x width x channels and regions x 4 coordinates (left, top, right, bottom), the maxima of
/// regions x bins x channels. A bin outside the image gives 0.
struct RegionPool
{
    static constexpr double Farthest = 1 << 30; ///< Scaled coordinates are cut off here, and NaN counts as 0.

    std::array<size_t, 2> bins{};
    double scale = 1;
    auto operator<=>(const RegionPool&) const = default;
};

/// From a region pool's operands and its result's gradient.
struct RegionPoolGradient
{
    RegionPool pool;
    auto operator<=>(const RegionPoolGradient&) const = default;
};

/// A part of a call out of the plan, to a program's own function. The data stays with the callee, so the nodes of a
/// call are chained through tokens, which are scalars without meaning. If those have rows, it is made for each step.
struct External
{
    enum class Role : uint8_t
    {
        Forward,         ///< operands -> token
        Output,          ///< token -> output `index`
        OutputGradient,  ///< token, gradient of output `index` -> token
        Backward,        ///< the sum of those tokens -> token
        OperandGradient, ///< token -> gradient of operand `index`
        Lengths,         ///< data -> token. It goes to the runtime, which makes the layout `call` from the data.
        SumOverRanks,    ///< x -> the sum of every rank's x. A trainer makes this call. `index` is 1 for a gradient.
    };

    size_t call = 0;
    Role role = Role::Forward;
    size_t index = 0;
    auto operator<=>(const External&) const = default;
};

using Primitive =
    std::variant<External, Input, Literal, Iota, Random, Elementwise, Detach, Convert, Reduce, Reshape, Transpose,
                 Splice, Gather, ScatterAdd, RowTable, GatherRows, ScatterRows, Feedback, TopK, Alignment, MatMul,
                 Convolution, Pool, PoolGradient, Unpool, RegionPool, RegionPoolGradient>;
} // namespace lockstep::ir
