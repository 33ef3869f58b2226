#include "Readers/Assembly.h"

#include "Base/Errors.h"
#include "Tensor/Elements.h"

#include <climits>

namespace lockstep
{
namespace
{
struct StreamView
{
    const Corpus& corpus;
    size_t stream;

    const StreamFormat& Format() const { return corpus.formats[stream]; }
    const StreamSamples& HolderOf(const Piece& piece) const
    {
        return corpus.chunks[piece.sequence.chunk].streams[stream];
    }

    Range SamplesOf(const Piece& piece) const
    {
        const Range whole = corpus.SamplesOf(piece.sequence, stream);
        return {whole.begin + piece.steps.begin, std::min(whole.end, whole.begin + piece.steps.end)};
    }
};

NDArrayViewPtr GatherDense(const StreamView& from, const Share& share, const NDShape& shape, StoragePool& pool)
{
    auto view =
        Access::Make<NDArrayView>(DataType::Float, shape, pool.Take(ByteSize(DataType::Float, shape)), size_t{0});
    auto* next = view->WritableDataBuffer<float>();
    const size_t padded = shape[0] * shape[1];
    for (const Piece& piece : share.pieces)
    {
        const StreamSamples& holder = from.HolderOf(piece);
        const Range entries = holder.EntriesOf(from.SamplesOf(piece), from.Format());
        next = std::copy_n(holder.values.data() + entries.begin, entries.Size(), next);
        next = std::fill_n(next, padded - entries.Size(), 0.0F);
    }
    return view;
}

NDArrayViewPtr GatherSparse(const StreamView& from, const Share& share, const NDShape& shape)
{
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<int> starts{0};
    starts.reserve(shape[1] * shape[2] + 1);
    for (const Piece& piece : share.pieces)
    {
        const StreamSamples& holder = from.HolderOf(piece);
        const Range samples = from.SamplesOf(piece);
        const Range entries = holder.EntriesOf(samples, from.Format());
        if (values.size() + entries.Size() > INT_MAX)
            ThrowInvalidArgument("GetNextMinibatch: a share of a sparse stream may have at most {} entries", INT_MAX);
        for (size_t step = 1; step <= shape[1]; ++step)
            starts.push_back(static_cast<int>(
                values.size() + holder.starts[std::min(samples.begin + step, samples.end)] - entries.begin));
        values.insert(values.end(), holder.values.data() + entries.begin, holder.values.data() + entries.end);
        indices.insert(indices.end(), holder.indices.data() + entries.begin, holder.indices.data() + entries.end);
    }
    return std::make_shared<NDArrayView>(DataType::Float, shape, starts.data(), indices.data(), values.data(),
                                         values.size(), DeviceDescriptor::CPUDevice());
}

CNTK::NDMaskPtr MaskOfShare(const StreamView& from, const Share& share, size_t steps)
{
    auto mask = std::make_shared<CNTK::NDMask>(NDShape{steps, share.pieces.size()});
    for (size_t i = 0; i < share.pieces.size(); ++i)
    {
        if (!share.pieces[i].continues)
            mask->MarkSequenceBegin({0, i});
        mask->InvalidateSection({from.SamplesOf(share.pieces[i]).Size(), i}, {NDShape::InferredDimension, 1});
    }
    return mask;
}
} // namespace

CNTK::MinibatchData AssembleStream(const Corpus& corpus, size_t stream, const Share& share, StoragePool& pool)
{
    const StreamView from{corpus, stream};
    CNTK::MinibatchData part{nullptr, share.pieces.size(), 0, share.sweepEnd};
    if (share.pieces.empty())
        return part;
    size_t steps = 0;
    for (const Piece& piece : share.pieces)
    {
        steps = std::max(steps, from.SamplesOf(piece).Size());
        part.numberOfSamples += from.SamplesOf(piece).Size();
    }
    const NDShape shape{from.Format().dimension, steps, share.pieces.size()};
    const bool needsMask =
        part.numberOfSamples != steps * share.pieces.size() || std::ranges::any_of(share.pieces, &Piece::continues);
    part.data = std::make_shared<CNTK::Value>(from.Format().isSparse ? GatherSparse(from, share, shape)
                                                                     : GatherDense(from, share, shape, pool),
                                              needsMask ? MaskOfShare(from, share, steps) : nullptr);
    return part;
}
} // namespace lockstep
