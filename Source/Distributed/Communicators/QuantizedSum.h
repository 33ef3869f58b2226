// A sum over the ranks in which only a few bits of each element travel.
#pragma once

#include "Backends/Backend.h"
#include "Base/Arithmetic.h"
#include "Distributed/ProcessGroup.h"

namespace lockstep
{
struct Quantization
{
    size_t bits;
    bool splitsAtZero;    ///< Whether one bit is the sign, or else the side of the column's mean.
    bool roundsOwnStripe; ///< Whether a rank also rounds its term of the stripe that it sums, which does not travel.
};

/// Each value is a matrix whose columns are dealt into one stripe for each rank. An all-to-all brings every rank the
/// rounded terms of its stripe. The rank sums them and rounds the sums, and an all-gather brings those to all ranks.
/// What either rounding loses is kept as a residual, and added in the next call.
class QuantizedSum
{
public:
    using Views = std::vector<NDArrayViewPtr>;

    explicit QuantizedSum(const Quantization& quantization);

    const Quantization& Settings() const { return m_settings; }

    /// Throws if elements of this type have fewer bits than the quantization keeps.
    void RequireWidth(DataType element) const;

    /// Throws if the arguments are not fit for Run.
    void Check(const ProcessGroup& group, const Views& values, const Views& residuals,
               const Views& stripeResiduals) const;

    /// Replaces the values with their sums, and the residuals with the new ones. Absent or null residuals start at
    /// zero. A rank whose stripe of a value is empty has no stripe residual for it.
    void Run(const ProcessGroup& group, const Views& values, Views& residuals, Views& stripeResiduals,
             const WaitContext& wait);

private:
    struct Matrix
    {
        PackedLayout whole;
        Range stripe;
        size_t offset; ///< Where the stripe starts in the block that goes to one rank.
    };

    Matrix MatrixOf(const ProcessGroup& group, const NDArrayView& value) const;

    /// Lays out the block that goes to one rank, which holds that rank's stripe of every matrix. Returns its size in
    /// bytes.
    size_t Arrange(const ProcessGroup& group, const Views& values);

    Quantization m_settings;
    std::vector<Matrix> m_matrices;
    std::shared_ptr<Storage> m_blocks; // The blocks that are sent, and then the blocks that are received.
};
} // namespace lockstep
