// What a learner remembers for each weight, such as its momentum.
#pragma once

#include "Base/Arithmetic.h"
#include "Gradients/Gradients.h"

#include <span>

namespace lockstep
{
/// The whole state is, for each parameter, Blocks() arrays of the parameter's size. A process holds all of it, holds a
/// shard of it, or works on a whole state in shared memory. Nothing is allocated before it is needed, so a learner that
/// is going to be sharded never holds more than its shard.
class LearnerState
{
public:
    /// The state of some consecutive elements of a parameter.
    struct Piece
    {
        size_t parameter;
        Range elements;
        std::shared_ptr<Storage> memory{}; ///< Blocks() arrays of the piece's size.
    };

    using Whole = std::vector<std::shared_ptr<Storage>>;

    /// A division of the weights among several processes.
    class Sharding
    {
    public:
        virtual ~Sharding() = default;

        /// Returns the pieces that this process updates, without memory.
        virtual std::vector<Piece> OwnPieces() const = 0;

        /// Assembles the whole state in host memory from every process's pieces. All processes must call it together.
        virtual Whole Gather(LearnerState& state) const = 0;
    };

    LearnerState(std::vector<Parameter> parameters, size_t blocks)
        : m_parameters(std::move(parameters)), m_blocks(blocks)
    {
    }

    size_t Blocks() const { return m_blocks; }
    bool IsSharded() const { return m_sharding != nullptr; }

    /// Returns the pieces that this process holds, ordered by parameter.
    const std::vector<Piece>& Pieces();

    /// From now on holds only this process's shard or, for null, everything. Leaving a sharding calls its Gather.
    void Shard(const std::shared_ptr<const Sharding>& sharding);

    /// From now on works on `whole`, which several processes share, and copies its `own` elements of each parameter
    /// there. Assign and Clear first leave that memory, because another process may be reading it.
    void Share(const Whole& whole, std::span<const Range> own, bool holdsZeros);

    /// Returns the whole state. If it is sharded, this calls Sharding::Gather.
    Whole Collect();

    /// Copies this process's pieces from a whole state.
    void Assign(const std::vector<Place>& whole);

    void Clear();

private:
    void Forget();

    std::vector<Parameter> m_parameters;
    size_t m_blocks;
    std::shared_ptr<const Sharding> m_sharding;
    std::vector<Piece> m_pieces;
    bool m_isAllocated = false; // A state that is not allocated counts as all zeros.
    bool m_isShared = false;
};
} // namespace lockstep
