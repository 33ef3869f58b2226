// The dimensions of ONNX tensors, with the places of the batch and the steps in them.
//
// ONNX treats the batch as an ordinary dimension, which a graph may move, or merge with others. In a Variable it is a
// dynamic axis. So a dimension is kept as a list of factors, and only its static part appears in the Variable's shape.
#pragma once

#include "Lockstep/Variable.h"

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::importer
{
/// A size that the data decides.
struct Symbol
{
    enum class Kind : uint8_t
    {
        Batch,
        Steps,
        Free, ///< A static axis of the size FreeDimension.
    };

    Kind kind;
    uint64_t bit;         ///< Stands for this symbol in a Number. It is 0 if all bits are taken.
    int64_t exported;     ///< The batch size that the file has fixed, or 0.
    CNTK::Variable input; ///< Has the dynamic axes that the batch or the steps stand for.
};

/// An element that is known while the graph is built: `value` times the symbols whose bits are set.
struct Number
{
    double value = 0;
    uint64_t symbols = 0;

    bool operator==(const Number&) const = default;
};

/// A fixed size or a symbol.
struct Factor
{
    int64_t size = 1;
    const Symbol* symbol = nullptr;

    /// A Variable has only one sequence axis. Further steps are unpacked into a static axis, and padded with anything.
    bool isPadded = false;

    bool operator==(const Factor&) const = default;
};

class Dim
{
public:
    Dim(int64_t size = 1) { Append({size}); }
    explicit Dim(const Symbol& symbol, bool isPadded = false) { Append({1, &symbol, isPadded}); }

    /// Adds a factor that varies faster than those so far.
    void Append(const Factor& factor);

    const std::vector<Factor>& Factors() const { return m_factors; }

    /// The product of the fixed factors.
    int64_t FixedPart() const;

    /// Returns the size, and throws if it is not fixed.
    int64_t Fixed() const;

    Number Size() const;

    /// Returns the symbol if the dimension is nothing but a symbol of this kind, and otherwise null.
    const Symbol* Only(Symbol::Kind kind) const;

    bool IsFixed() const;
    bool HasBatch() const;
    bool HasPackedSteps() const;
    bool IsPadded() const;

    /// Whether its static part is a FreeDimension.
    bool IsOpen() const;

    /// Whether it consists of dynamic axes alone, and so has no static part.
    bool IsDynamic() const { return !IsFixed() && !IsOpen() && FixedPart() == 1; }

    bool operator==(const Dim&) const = default;

private:
    std::vector<Factor> m_factors;
};

/// In ONNX's order, in which the last dimension varies fastest.
using Dims = std::vector<Dim>;

std::string Describe(const Dim& dim);
std::string Describe(const Dims& dims);

bool AreFixed(const Dims& dims);

/// The product of the fixed factors. Throws if there are too many axes or elements.
int64_t Count(const Dims& dims);

/// Returns the dimensions from `begin` up to but not including `end`.
Dims Part(const Dims& dims, size_t begin, size_t end = SIZE_MAX);

Dims operator+(Dims first, const Dims& second);

/// Returns all the dimensions as one.
Dim Merged(const Dims& dims);

/// The static shape of a Variable with these dimensions. It leaves out a first dimension of 1, which usually is a fixed
/// batch, unless `keepsFirst` is set.
CNTK::NDShape ShapeOf(const Dims& dims, bool keepsFirst = false);

/// Like ShapeOf, with the axes that the shape of `frame` has. The last dimensions of the two are aligned.
CNTK::NDShape ShapeWithin(const Dims& dims, const Dims& frame, bool keepsFirst = false);

/// The place of a dimension in ShapeOf.
CNTK::Axis AxisOf(const Dims& dims, size_t axis);

/// The result of ONNX's broadcasting, with all steps but the first padded.
Dims BroadcastDims(const std::vector<Dims>& operands);

/// Regroups the factors of `dims` into these sizes, of which one may be -1.
Dims Regrouped(const Dims& dims, std::vector<Number> sizes);
} // namespace lockstep::importer
