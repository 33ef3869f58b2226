// Which rank updates which weights in a sharded update, and how the others get them.
#pragma once

#include "Base/Arithmetic.h"
#include "Distributed/Communicators/Communicator.h"
#include "Gradients/GradientBuckets.h"

namespace lockstep
{
/// The buckets are cut into segments, and each rank owns an equal slice of every segment. The bulk of a large parameter
/// is a segment by itself, so that its new weights travel from and to its own storage without a copy.
class Shards
{
public:
    /// Some consecutive elements of a parameter.
    struct Piece
    {
        size_t parameter;
        Range elements;
        size_t offset; ///< In the bucket.
    };

    struct Segment
    {
        Range elements; ///< Of the bucket.
        Range slice;    ///< This rank's.
        std::vector<Piece> own;
        std::vector<Piece> others;
        std::optional<Piece> whole; ///< If it is all one parameter's.
    };

    /// The size of every bucket is a multiple of the rank count.
    Shards(ProcessGroup group, std::vector<Parameter> parameters, const std::vector<compiler::Bucket>& buckets);

    const ProcessGroup& Group() const { return m_group; }
    const std::vector<Segment>& SegmentsOf(size_t bucket) const { return m_segments[bucket]; }
    size_t BucketCount() const { return m_segments.size(); }

    /// Gives every rank the weights that the others have updated. Small parameters travel in the spent gradients'
    /// place.
    void GatherWeights(const GradientBuckets& spent, const WaitContext& wait);

    /// Gives every rank the sums that the others hold.
    void GatherGradients(const GradientBuckets& sums, const WaitContext& wait) const;

private:
    std::vector<Piece> PiecesIn(const compiler::Bucket& bucket, Range elements) const;
    void AddSegment(const compiler::Bucket& bucket, Range elements);

    ProcessGroup m_group;
    std::vector<Parameter> m_parameters;
    std::vector<std::vector<Segment>> m_segments;
};
} // namespace lockstep
