#include "Collectives/Nccl/NcclRing.h"

#include <fmt/core.h>
#include <nccl.h>

#include <bit>
#include <utility>

#define LOCKSTEP_NCCL_SYMBOL(name) LOCKSTEP_SYMBOL(Nccl(), name)
#define LOCKSTEP_NCCL(name, ...) Check(LOCKSTEP_NCCL_SYMBOL(name)(__VA_ARGS__), #name)

namespace lockstep::cuda
{
namespace
{
const Library& Nccl()
{
    static const Library library("NCCL", {"libnccl.so.2"});
    return library;
}

void Check(ncclResult_t result, const char* call)
{
    if (result != ncclSuccess && result != ncclInProgress)
        throw std::runtime_error(fmt::format("{} failed: {}: {}", call,
                                             LOCKSTEP_NCCL_SYMBOL(ncclGetErrorString)(result),
                                             LOCKSTEP_NCCL_SYMBOL(ncclGetLastError)(nullptr)));
}

class NcclRing final : public GpuRing
{
public:
    explicit NcclRing(const Context& context) : m_context(context) { Nccl(); }

    Id NewId() override
    {
        ncclUniqueId id{};
        LOCKSTEP_NCCL(ncclGetUniqueId, &id);
        return std::bit_cast<Id>(id);
    }

    void Connect(const Id& id, size_t rank, size_t size) override
    {
        m_context.Enter(); // NCCL takes the current device.
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        LOCKSTEP_NCCL(ncclCommInitRankConfig, &m_communicator, static_cast<int>(size), std::bit_cast<ncclUniqueId>(id),
                      static_cast<int>(rank), &config);
    }

    void AllReduce(void* data, size_t count, CNTK::DataType element) override
    {
        LOCKSTEP_NCCL(ncclAllReduce, data, data, count, element == CNTK::DataType::Float ? ncclFloat32 : ncclFloat64,
                      ncclSum, m_communicator, m_context.Use(Stream::Communication));
    }

    void Broadcast(void* data, size_t bytes, size_t root) override
    {
        LOCKSTEP_NCCL(ncclBroadcast, data, data, bytes, ncclUint8, static_cast<int>(root), m_communicator,
                      m_context.Use(Stream::Communication));
    }

    bool IsReady() override
    {
        ncclResult_t state = ncclSuccess;
        LOCKSTEP_NCCL(ncclCommGetAsyncError, m_communicator, &state);
        Check(state, "NCCL");
        return state == ncclSuccess;
    }

    // Its result is of no use: the failure that led here is the one to report.
    void Abort() override
    {
        if (m_communicator)
            LOCKSTEP_NCCL_SYMBOL(ncclCommAbort)(std::exchange(m_communicator, nullptr));
    }

private:
    const Context& m_context;
    ncclComm_t m_communicator = nullptr;
};
} // namespace

std::unique_ptr<GpuRing> NewNcclRing(const Context& context)
{
    return std::make_unique<NcclRing>(context);
}
} // namespace lockstep::cuda
