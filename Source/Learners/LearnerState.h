// What a learner remembers for each weight: all of it, or this rank's share.
#pragma once

#include "Distributed/Reducers/Shards.h"

namespace lockstep
{
/// A whole state is, for each parameter, `blocks` arrays of its size. Nothing is allocated before it is needed, so a
/// learner that is going to be sharded never holds more than its share.
class LearnerState
{
public:
    struct Piece
    {
        size_t parameter;
        Range elements;
        std::shared_ptr<Storage> memory; ///< `blocks` arrays of the piece's size.
    };

    LearnerState(std::vector<Parameter> parameters, size_t blocks)
        : m_parameters(std::move(parameters)), m_blocks(blocks)
    {
    }

    /// The weights that this rank updates, ordered by parameter.
    const std::vector<Piece>& Pieces();

    /// From now on keeps this rank's share or, for null, everything. To leave other shards is a collective call.
    void Divide(const std::shared_ptr<const Shards>& shards);

    /// From now on works on `whole`, which the ranks of a host share, and into which it copies its `own` elements of
    /// each parameter. Any other change of the state first leaves that memory, since a peer may be reading it.
    void Share(const std::vector<std::shared_ptr<Storage>>& whole, std::span<const Range> own, bool holdsZeros);

    /// The whole state. A sharded one is gathered on every rank's host, which is a collective call.
    std::vector<std::shared_ptr<Storage>> Whole();

    /// Takes this rank's part of a whole state.
    void Assign(const std::vector<Place>& whole);

    void Clear();

private:
    Piece NewPiece(size_t parameter, Range elements) const;
    void Forget();
    std::vector<std::shared_ptr<Storage>> Gather();

    std::vector<Parameter> m_parameters;
    size_t m_blocks;
    std::shared_ptr<const Shards> m_shards;
    std::vector<Piece> m_pieces;
    bool m_isAllocated = false; // Until then it is all zeros.
    bool m_isShared = false;
};
} // namespace lockstep
