// The sharded update: which rank updates which weights, and how the other ranks get the result.
#pragma once

#include "Base/Arithmetic.h"
#include "Distributed/ProcessGroup.h"
#include "Gradients/GradientBuckets.h"
#include "Learners/LearnerState.h"

namespace lockstep
{
/// The buckets are cut into segments, and each rank owns an equal slice of every segment. The bulk of a large parameter
/// is a segment by itself, so that its new weights travel from and to its own storage without a copy.
class Shards final : public LearnerState::Sharding
{
public:
    /// Some consecutive elements of a parameter.
    struct Piece
    {
        size_t parameter;
        Range elements;
        size_t offset; ///< Where the piece starts in the bucket.
    };

    struct Segment
    {
        Range elements; ///< The elements of the bucket that the segment covers.
        Range slice;    ///< Those of them that this rank owns.
        std::vector<Piece> own;
        std::vector<Piece> others;
        std::optional<Piece> whole; ///< It is set if the segment lies within one parameter.
    };

    /// The size of every bucket must be a multiple of the rank count.
    Shards(ProcessGroup group, std::vector<Parameter> parameters, const std::vector<compiler::Bucket>& buckets);

    const std::vector<Segment>& SegmentsOf(size_t bucket) const { return m_segments[bucket]; }
    std::vector<LearnerState::Piece> OwnPieces() const override;
    LearnerState::Whole Gather(LearnerState& state) const override;
    void Complete(size_t parameter, Range elements, std::byte* memory) const override;

    /// Gives every rank the weights that the other ranks have updated. Small parameters travel through the buckets,
    /// whose gradients are overwritten.
    void GatherWeights(const GradientBuckets& spent, const WaitContext& wait);

    /// Gives every rank the summed gradients of the other ranks' shards.
    void GatherGradients(const GradientBuckets& sums, const WaitContext& wait) const;

private:
    std::vector<Piece> PiecesIn(const compiler::Bucket& bucket, Range elements) const;
    void AddSegment(const compiler::Bucket& bucket, Range elements);

    /// All-gathers a segment in place, where it lies at `start` with elements of `width` bytes.
    void GatherSlices(const Segment& segment, std::byte* start, const DeviceDescriptor& device, size_t width,
                      const WaitContext& wait) const;

    ProcessGroup m_group;
    std::vector<Parameter> m_parameters;
    std::vector<std::vector<Segment>> m_segments;
    std::vector<std::vector<std::pair<size_t, Range>>> m_owners; // For each parameter, ranks and the elements they own.
};
} // namespace lockstep
