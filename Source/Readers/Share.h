// Which parts of which sequences make up a worker's share of a minibatch.
#pragma once

#include "Readers/ParsedBlock.h"
#include "Readers/Timeline.h"
#include "Tensor/SampleOrigin.h"

namespace lockstep
{
struct ShareRequest
{
    size_t size = 0; ///< Over all workers, as is the next. The minibatch exceeds neither.
    size_t sequences = SIZE_MAX;
    size_t workers = 1;
    size_t rank = 0;

    bool operator==(const ShareRequest&) const = default;
};

struct Piece
{
    Sequence sequence;
    Range steps; ///< A shorter stream ends sooner.
    bool continues = false;
    ParsedSequence parsed{}; ///< A Decoder sets it.
};

struct Share
{
    std::vector<Piece> pieces;
    SampleOrigin origin;
    bool sweepEnd = false;
};

/// Throws if a size such as SIZE_MAX would take all memory.
void RequireBoundedShare(size_t samples, const ShareRequest& request);

/// Moves the cursor past the whole sequences that fit the minibatch, or else past one.
Share DealSequences(Timeline& timeline, Cursor& cursor, const ShareRequest& request);
} // namespace lockstep
