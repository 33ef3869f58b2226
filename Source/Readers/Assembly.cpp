#include "Readers/Assembly.h"

#include "Base/Errors.h"
#include "Tensor/Elements.h"

#include <climits>

namespace lockstep
{
namespace
{
// Finds the samples of one stream within each piece.
struct StreamView
{
    const StreamFormat& format;
    size_t stream;
    size_t dimension = format.shape.TotalSize();

    const StreamSamples& HolderOf(const Piece& piece) const { return piece.parsed.block->streams[stream]; }

    Range SamplesOf(const Piece& piece) const
    {
        const Range whole = piece.parsed.block->SamplesOf(piece.parsed.index, stream);
        return {whole.begin + piece.steps.begin, std::min(whole.end, whole.begin + piece.steps.end)};
    }
};

NDArrayViewPtr GatherDense(const StreamView& from, const Share& share, size_t steps, StoragePool& pool)
{
    const NDShape shape = from.format.shape.AppendShape({steps, share.pieces.size()});
    auto view = ViewOfStorage(DataType::Float, shape, pool.Take(ByteSize(DataType::Float, shape)));
    auto* next = view->WritableDataBuffer<float>();
    const size_t padded = from.dimension * steps;
    for (const Piece& piece : share.pieces)
    {
        const StreamSamples& holder = from.HolderOf(piece);
        const Range samples = from.SamplesOf(piece);
        const Range entries{samples.begin * from.dimension, samples.end * from.dimension};
        next = std::copy_n(holder.values.data() + entries.begin, entries.Size(), next);
        next = std::fill_n(next, padded - entries.Size(), 0.0F);
    }
    return view;
}

NDArrayViewPtr GatherSparse(const StreamView& from, const Share& share, size_t steps)
{
    const NDShape shape = from.format.shape.AppendShape({steps, share.pieces.size()});
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<int> starts{0};
    starts.reserve(steps * share.pieces.size() + 1);
    for (const Piece& piece : share.pieces)
    {
        const StreamSamples& holder = from.HolderOf(piece);
        const Range samples = from.SamplesOf(piece);
        const Range entries{holder.starts[samples.begin], holder.starts[samples.end]};
        if (values.size() + entries.Size() > INT_MAX)
            ThrowInvalidArgument("GetNextMinibatch: a share of a sparse stream may have at most {} entries", INT_MAX);
        for (size_t step = 1; step <= steps; ++step)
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

CNTK::MinibatchData AssembleStream(const StreamFormat& format, size_t stream, const Share& share, StoragePool& pool)
{
    const StreamView from{format, stream};
    CNTK::MinibatchData part{nullptr, share.pieces.size(), 0, share.sweepEnd};
    if (share.pieces.empty())
        return part;
    size_t steps = 0;
    for (const Piece& piece : share.pieces)
    {
        steps = std::max(steps, from.SamplesOf(piece).Size());
        part.numberOfSamples += from.SamplesOf(piece).Size();
    }
    const bool needsMask =
        part.numberOfSamples != steps * share.pieces.size() || std::ranges::any_of(share.pieces, &Piece::continues);
    part.data = std::make_shared<CNTK::Value>(format.isSparse ? GatherSparse(from, share, steps)
                                                              : GatherDense(from, share, steps, pool),
                                              needsMask ? MaskOfShare(from, share, steps) : nullptr);
    return part;
}
} // namespace lockstep
