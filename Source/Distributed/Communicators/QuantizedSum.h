// A sum over the ranks in which only a few bits of each element travel.
#pragma once

#include "Backends/QuantizationCall.h"
#include "Base/Arithmetic.h"
#include "Distributed/Communicators/Communicator.h"

namespace lockstep
{
struct Quantization
{
    size_t bits;
    bool splitsAtZero;
    bool roundsOwnStripe;
};

class QuantizedSum
{
public:
    using Views = std::vector<NDArrayViewPtr>;

    explicit QuantizedSum(const Quantization& quantization);

    const Quantization& Settings() const { return m_settings; }

    /// Throws unless elements of this type can be quantized so.
    void RequireWidth(DataType element) const;

    /// Throws if Run cannot take these.
    void Check(const ProcessGroup& group, const Views& values, const Views& residues,
               const Views& stripeResidues) const;

    /// Replaces the values with their sums, and the residues with the new ones. Absent or null residues start at zero.
    /// A rank whose stripe of a value is empty has no stripe residue for it.
    void Run(const ProcessGroup& group, const Views& values, Views& residues, Views& stripeResidues,
             const WaitContext& wait);

private:
    struct Matrix
    {
        PackedLayout whole;
        Range stripe;
        size_t offset; ///< In a rank's block.
    };

    Matrix MatrixOf(const ProcessGroup& group, const NDArrayView& value) const;

    /// Returns the bytes of a rank's block, which has its stripe of each matrix.
    size_t Arrange(const ProcessGroup& group, const Views& values);

    Quantization m_settings;
    std::vector<Matrix> m_matrices;
    std::shared_ptr<Storage> m_blocks; // Those that leave, and then those that arrive.
};
} // namespace lockstep
