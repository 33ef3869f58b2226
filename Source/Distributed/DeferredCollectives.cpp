#include "Distributed/DeferredCollectives.h"

#include "Dictionary/SharedView.h"
#include "Distributed/ObjectCollectives.h"
#include "Serialization/DictionaryFormat.h"
#include "Tensor/DeferredElements.h"

namespace lockstep
{
namespace
{
// Rank 0 broadcasts this before each collective read. A size of 0 says that it has finished.
struct PieceRequest
{
    size_t tensor = 0;
    size_t offset = 0;
    size_t size = 0;
};
} // namespace

std::vector<Dictionary> AllGatherDeferred(const ProcessGroup& group, Dictionary own, const char* activity)
{
    std::string outline;
    SucceedTogether(group, activity, [&] { outline = EncodeOutline(own); });
    const std::vector<const NDArrayView*> ownTensors = TensorsIn(own);
    std::vector<Dictionary> all;
    for (const std::string& text : AllGather(group, outline, activity))
    {
        const size_t owner = all.size();
        all.push_back(DecodeOutline(text, [&, next = size_t{0}](DataType type, const NDShape& shape) mutable {
            const auto source = owner == group.Rank() ? ownTensors[next++]->shared_from_this() : nullptr;
            const auto read = [source, owner, group, activity](size_t offset, std::span<std::byte> piece) {
                if (source)
                    ReadPiece(*source, offset, piece);
                if (owner != 0)
                    group.collectives->Broadcast(piece, owner, group.WaitContextFor(activity));
            };
            return DeferredView(type, shape, {read, owner != 0});
        }));
    }
    return all;
}

void ReadOnRankZero(const ProcessGroup& group, const Dictionary& dictionary, const char* activity,
                    const std::function<void()>& work)
{
    const auto share = [group, activity](PieceRequest request) {
        group.collectives->Broadcast(std::as_writable_bytes(std::span(&request, 1)), 0, group.WaitContextFor(activity));
        return request;
    };
    std::vector<const NDArrayView*> tensors;
    SucceedTogether(group, activity, [&] { tensors = TensorsIn(dictionary); });
    std::vector<PieceReader> readers;
    for (const NDArrayView* tensor : tensors)
    {
        DeferredElements* deferred = DeferredOf(*tensor);
        if (!deferred || !std::exchange(deferred->isCollective, false))
            continue;
        readers.push_back(deferred->read);
        deferred->read = [share, index = readers.size() - 1, read = readers.back()](size_t offset,
                                                                                    std::span<std::byte> piece) {
            share({index, offset, piece.size()});
            read(offset, piece);
        };
    }

    std::exception_ptr failure;
    if (group.Rank() == 0)
    {
        try
        {
            work();
        }
        catch (const std::exception&)
        {
            failure = std::current_exception();
        }
        if (!readers.empty())
            share({});
    }
    else if (!readers.empty())
    {
        Workspace buffer;
        for (PieceRequest request = share({}); request.size != 0; request = share({}))
            readers.at(request.tensor)(request.offset, {buffer.Reserve(request.size), request.size});
    }
    SucceedTogether(group, activity, [&] {
        if (failure)
            std::rethrow_exception(failure);
    });
}

DeferredBroadcast::DeferredBroadcast(ProcessGroup group, Dictionary content, const char* activity)
    : m_group(std::move(group)), m_activity(activity), m_content(std::move(content))
{
    std::string outline;
    SucceedTogether(m_group, activity, [&] {
        if (m_group.Rank() != 0)
            return;
        outline = EncodeOutline(m_content);
        for (const NDArrayView* tensor : TensorsIn(m_content))
            m_tensors.push_back(tensor->shared_from_this());
    });
    Broadcast(m_group, outline, 0, activity);
    if (m_group.Rank() != 0)
        m_content = DecodeOutline(outline, [&](DataType type, const NDShape& shape) {
            NDArrayViewPtr tensor = DeferredView(type, shape, {});
            m_tensors.push_back(tensor);
            return tensor;
        });
}

void DeferredBroadcast::Load(DictionaryValue& value)
{
    if (value.ValueType() == DictionaryValue::Type::Vector)
        std::ranges::for_each(value.Value<ValueList>(), Load);
    if (value.ValueType() == DictionaryValue::Type::Dictionary)
        for (auto& [key, entry] : value.Value<Dictionary>())
            Load(entry);
    if (value.ValueType() != DictionaryValue::Type::NDArrayView || !DeferredOf(value.Value<NDArrayView>()))
        return;
    const auto& deferred = value.Value<NDArrayView>();
    const NDArrayViewPtr loaded =
        ViewOfStorage(deferred.GetDataType(), deferred.Shape(),
                      std::make_shared<Storage>(ByteSize(deferred.GetDataType(), deferred.Shape())));
    CopyOnDelivery(loaded, deferred);
    value = SharedView(loaded);
}

void DeferredBroadcast::Deliver()
{
    std::vector<double> ranksAsking(m_tensors.size() + 1); // It is never empty.
    for (size_t i = 0; i < m_tensors.size(); ++i)
        ranksAsking[i] = DeferredOf(*m_tensors[i])->receivers.empty() ? 0 : 1;
    m_group.AllReduce(ranksAsking, m_group.WaitContextFor(m_activity));

    // A rank that has failed still takes part in the broadcasts, so that all ranks can be told at the end.
    std::exception_ptr failure;
    const auto attempt = [&](const auto& work) {
        try
        {
            if (!failure)
                work();
        }
        catch (const std::exception&)
        {
            failure = std::current_exception();
        }
    };
    for (size_t i = 0; i < m_tensors.size(); ++i)
    {
        if (ranksAsking[i] == 0)
            continue;
        DeferredElements& deferred = *DeferredOf(*m_tensors[i]);
        const std::vector<PieceReceiver> receivers = std::exchange(deferred.receivers, {});
        const auto read = [&](size_t offset, std::span<std::byte> piece) {
            if (m_group.Rank() == 0)
                attempt([&] { deferred.read(offset, piece); });
            if (m_group.HasPeers())
                m_group.collectives->Broadcast(piece, 0, m_group.WaitContextFor(m_activity));
        };
        const auto receive = [&](size_t offset, std::span<const std::byte> piece) {
            for (const PieceReceiver& receiver : receivers)
                attempt([&] { receiver(offset, piece); });
        };
        CopyInPieces(ByteSize(m_tensors[i]->GetDataType(), m_tensors[i]->Shape()), read, receive);
    }
    SucceedTogether(m_group, m_activity, [&] {
        if (failure)
            std::rethrow_exception(failure);
    });
}
} // namespace lockstep
