// A GPU module that simulates its GPUs. LOCKSTEP_GPU_MODULE makes the library load it in place of the CUDA module.
#include "Communicator.h"
#include "HostKernel.h"
#include "Libraries.h"

#ifdef LOCKSTEP_HAS_CUDA
#include "Backends/Cuda/CudnnDescriptors.h"
#include "Backends/Cuda/Nvrtc.h"
#endif

#include <unistd.h>

#include <bit>
#include <cstring>
#include <future>

namespace simulated
{
using namespace lockstep;

namespace
{
using Work = std::function<void()>;

Counters counters;

void CheckWithCuda([[maybe_unused]] const auto& sourceOrCall)
{
#ifdef LOCKSTEP_HAS_CUDA
    if (Setting("SIMULATED_CHECK_CUDA").empty())
        return;
    if constexpr (std::is_same_v<decltype(sourceOrCall), const WindowCall&>)
    {
        const cuda::CudnnDescriptors accepted(sourceOrCall, false);
    }
    else
    {
        auto older = std::async(std::launch::async, cuda::CachedKernel, sourceOrCall, 75);
        if (!cuda::CachedKernel(sourceOrCall, 90).starts_with("\177ELF") || !older.get().starts_with("\177ELF"))
            throw std::runtime_error("NVRTC did not produce machine code");
    }
#endif
}

std::array<size_t, StreamCount> Priority()
{
    const std::string digits = Setting("SIMULATED_PRIORITY", "012");
    return {static_cast<size_t>(digits.at(0) - '0'), static_cast<size_t>(digits.at(1) - '0'),
            static_cast<size_t>(digits.at(2) - '0')};
}

class Device final : public GpuDriver, public GpuCompute
{
public:
    void* Allocate(size_t bytes) override
    {
        RefuseInCapture();
        ++counters.allocations;
        return m_memory.Allocate(bytes);
    }

    void Free(void* /*memory*/) override { RefuseInCapture(); }
    size_t FreeBytes() override { return m_memory.FreeBytes(); }
    std::byte* AllocatePinned(size_t bytes) override { return m_memory.AllocatePinned(bytes); }

    void Copy(Stream stream, void* to, const void* from, size_t bytes) override
    {
        Enqueue(stream, [bytes, to = m_memory.ResolveDeviceOrPinned(to), from = m_memory.ResolveDeviceOrPinned(from)] {
            std::memcpy(to, from, bytes);
        });
    }

    void Zero(void* memory, size_t bytes) override
    {
        Enqueue(Stream::Compute, [bytes, real = m_memory.Resolve(memory)] { std::memset(real, 0, bytes); });
    }

    GpuEvent NewEvent() override { return &m_events.emplace_back(); }

    void Record(GpuEvent event, Stream stream) override
    {
        RefuseInCapture();
        *static_cast<Mark*>(event) = m_streams.End(stream);
    }

    void Wait(Stream stream, GpuEvent event) override
    {
        RefuseInCapture();
        const Mark mark = *static_cast<Mark*>(event);
        if (m_droppedWait != fmt::format("{}{}", static_cast<int>(stream), mark.stream))
            m_streams.Enqueue(stream, [] {}, mark);
    }

    bool IsDone(GpuEvent event) override
    {
        RefuseInCapture();
        ++counters.polls;
        return m_streams.Poll(*static_cast<Mark*>(event));
    }

    GpuCompute& Compute() override { return *this; }
    std::unique_ptr<GpuCommunicator> NewCommunicator() override
    {
        return std::make_unique<Communicator>(m_streams, m_memory, counters);
    }

    Function Compile(const std::string& source) override
    {
        RefuseInCapture();
        CheckWithCuda(source);
        return &m_kernels.emplace_back(source, Setting("LOCKSTEP_KERNEL_CACHE", ".") + "/host");
    }

    void Launch(Function function, const GpuLaunch& launch) override
    {
        const auto* kernel = static_cast<const HostKernel*>(function);
        kernel->CheckArguments(launch.pointers.size(), launch.numbers.size());
        if (launch.blocks == 0 || launch.blocks > INT_MAX)
            throw std::logic_error("a grid has no blocks, or too many");
        std::vector<uint64_t> words;
        for (void* pointer : launch.pointers)
            words.push_back(std::bit_cast<uint64_t>(m_memory.Resolve(pointer)));
        words.insert(words.end(), launch.numbers.begin(), launch.numbers.end());
        const auto blocks = static_cast<unsigned>(launch.blocks);
        Enqueue(Stream::Compute,
                [=, first = m_runsOnlyLastBlock ? blocks - 1 : 0] { kernel->Run(words, first, blocks); });
    }

    void Multiply(const ColumnMajorGemm& gemm) override
    {
        counters.productsAfterASum += counters.sums > 0 ? 1 : 0;
        ColumnMajorGemm real = gemm;
        for (ColumnMajorGemm::Matrix* matrix : {&real.a, &real.b, &real.c})
            matrix->memory = m_memory.Resolve(matrix->memory);
        Enqueue(Stream::Compute, [real] { simulated::Multiply(real); });
    }

    std::unique_ptr<WindowPass> Prepare(const WindowCall& call) override
    {
        CheckWithCuda(call);
        return std::make_unique<Pass>(*this, call);
    }

    std::unique_ptr<GpuGraph> Capture(const Work& enqueue) override
    {
        if (!Setting("SIMULATED_NO_GRAPHS").empty())
            throw std::runtime_error("the capture failed");
        auto graph = std::make_unique<Graph>(*this);
        m_capture = &graph->steps;
        enqueue();
        m_capture = nullptr;
        return graph;
    }

private:
    struct Graph final : GpuGraph
    {
        explicit Graph(Device& device) : device(device) {}

        void Launch() override
        {
            ++counters.graphLaunches;
            for (const Work& step : steps)
                device.Enqueue(Stream::Compute, step);
        }

        Device& device;
        std::vector<Work> steps;
    };

    struct Pass final : WindowPass
    {
        Pass(Device& device, WindowCall call) : device(device), call(std::move(call)) {}

        size_t WorkspaceBytes() const override
        {
            return std::holds_alternative<ir::Convolution>(call.operation) ? 1000 : 0;
        }

        void Run(const void* first, const void* second, void* result, void* workspace, bool accumulate) override
        {
            const Memory& memory = device.m_memory;
            device.Enqueue(Stream::Compute, [accumulate, call = call, first = memory.Resolve(first),
                                             second = memory.Resolve(second), result = memory.Resolve(result),
                                             scratch = memory.Resolve(workspace), bytes = WorkspaceBytes()] {
                std::fill_n(static_cast<std::byte*>(scratch), bytes, std::byte{0xFF});
                Slide(call, first, second, result, accumulate);
            });
        }

        Device& device;
        WindowCall call;
    };

    void RefuseInCapture() const
    {
        if (m_capture)
            throw std::logic_error("this call cannot be captured in a graph");
    }

    void Enqueue(Stream stream, Work work)
    {
        if (stream == Stream::Compute && m_capture)
            return m_capture->push_back(std::move(work));
        RefuseInCapture();
        while (m_blocks && !m_streams.Poll(m_streams.End(Stream::Communication)))
            std::this_thread::yield();
        m_streams.Enqueue(stream, std::move(work));
    }

    std::string m_droppedWait = Setting("SIMULATED_DROP_WAIT");
    bool m_runsOnlyLastBlock = !Setting("SIMULATED_LAST_BLOCK").empty();
    bool m_blocks = !Setting("SIMULATED_BLOCKING").empty();
    Memory m_memory;
    Streams m_streams{Priority()};
    std::deque<Mark> m_events;
    std::deque<HostKernel> m_kernels;
    std::vector<Work>* m_capture = nullptr;
};

class Module final : public GpuModule
{
public:
    GpuList List() override
    {
        GpuList list{{}, "SIMULATED_GPUS is 0", false};
        for (unsigned id = 0; id < std::stoul(Setting("SIMULATED_GPUS", "1")); ++id)
            list.gpus.push_back(
                {{id, std::stoi(Setting("SIMULATED_GENERATION", "9")), 0, 1, "simulated", Memory::Capacity >> 20}, {}});
        // A GPU's lock file is named after its bus id, so the id must differ between users.
        for (GpuInfo& gpu : list.gpus)
            fmt::format("sim{}-{}", gpu.properties.deviceId, getuid()).copy(gpu.busId.data(), gpu.busId.size() - 1);
        return list;
    }

    std::unique_ptr<GpuDriver> Open(unsigned /*id*/) override { return std::make_unique<Device>(); }
};
} // namespace
} // namespace simulated

extern "C" lockstep::GpuModule* LockstepGpuModule()
{
    static simulated::Module module;
    return &module;
}

extern "C" simulated::Counters* LockstepSimulatedCounters()
{
    return &simulated::counters;
}
