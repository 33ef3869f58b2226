// Parses the sequences in this worker's share of a minibatch. The other workers' sequences are never parsed.
#pragma once

#include "Readers/Share.h"

#include <deque>
#include <map>

namespace lockstep
{
class Decoder
{
public:
    /// If the window holds all the data, a sequence is parsed only once.
    Decoder(const Window& window, uint64_t seed);

    /// Sets `parsed` in each piece, which stays valid until the next call. A piece that raises a DataFault is removed
    /// from the share, and its message is returned. With truncation no piece can be removed, so the fault is thrown.
    std::vector<std::string> Decode(Share& share, size_t threads);

private:
    struct Task
    {
        Piece* piece;
        size_t position;
        std::string fault{};
    };

    bool FindParsed(Piece& piece) const;
    bool EndsLater(const Piece& piece) const { return piece.steps.end < m_window.LengthOf(piece.sequence); }
    size_t UsefulThreads(std::span<const Task> tasks) const;
    void Parse(std::span<Task> tasks, ParsedBlock& block) const;
    void ParseTogether(std::span<Task> tasks, size_t threads);
    void Prepare(ParsedBlock& block, std::span<const Task> tasks) const;
    void Keep(std::span<Task> tasks, ParsedBlock& block);

    const Window& m_window;
    const DataFile& m_file;
    uint64_t m_seed;
    bool m_keeps; // Whether parsed sequences are cached in m_kept.
    std::deque<ParsedBlock> m_kept;
    std::vector<ParsedBlock> m_scratch; // One for each thread.

    // Parsed sequences that truncation has cut, and whose next piece is in a later minibatch.
    std::map<SequenceIndex, std::shared_ptr<ParsedBlock>> m_open;
};
} // namespace lockstep
