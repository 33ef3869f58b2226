#include "Backends/Cpu/OneDnn/Primitives.h"

#include "Backends/Cpu/BusyHost.h"

namespace lockstep::cpu::onednn
{
namespace
{
// oneDNN's constant for an instruction set includes the bits of all the sets that it implies.
bool HasInstructionSet(dnnl::cpu_isa wanted)
{
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

// The pool's threads survive from one parallel region to the next, and so does their floating-point mode.
void FlushDenormalsInPool([[maybe_unused]] size_t threads, [[maybe_unused]] bool flushes)
{
#if defined(__x86_64__)
    if (threads == 1)
        return;
    [[maybe_unused]] const auto team = static_cast<int>(threads);
#pragma omp parallel num_threads(team)
    {
        constexpr unsigned flushing = 0x8040;
        thread_local unsigned before = 0;
        if (flushes)
            before = _mm_getcsr() & flushing;
        _mm_setcsr((_mm_getcsr() & ~flushing) | (flushes ? flushing : before));
    }
#endif
}
} // namespace

bool HasBFloat16Instructions()
{
    return HasInstructionSet(dnnl::cpu_isa::avx512_core_bf16);
}

bool TakesBFloat16()
{
    return HasInstructionSet(dnnl::cpu_isa::avx512_core);
}

PoolScope::PoolScope(size_t threads) : m_threads(threads)
{
    // oneDNN's results depend on its number of threads, so on a busy host it keeps them all, and they only stop
    // spinning.
    if (threads > 1)
        IsHostBusy(threads);
    FlushDenormalsInPool(threads, true);
}

PoolScope::~PoolScope()
{
    FlushDenormalsInPool(m_threads, false);
}

const dnnl::engine& CpuEngine()
{
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

dnnl::primitive_attr WithOwnScratchpad()
{
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return attributes;
}

Primitive::Primitive(const dnnl::primitive_desc_base& description,
                     const std::vector<std::pair<int, memory::desc>>& arguments)
    : m_primitive(description.get()), m_scratchBytes(description.scratchpad_desc().get_size())
{
    const auto add = [&](int name, const memory::desc& layout) {
        m_arguments.push_back({name, m_memories.emplace_back(layout, CpuEngine(), nullptr).get()});
    };
    for (const auto& [name, layout] : arguments)
        add(name, layout);
    if (m_scratchBytes != 0)
        add(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
}

// This uses oneDNN's C interface, because the C++ one allocates a map and a vector for each call.
void Primitive::Run(std::initializer_list<void*> addresses, void* scratch, dnnl::stream& stream) const
{
    for (size_t i = 0; i < m_memories.size(); ++i)
        m_memories[i].set_data_handle(i < addresses.size() ? addresses.begin()[i] : scratch);
    dnnl::error::wrap_c_api(dnnl_primitive_execute(m_primitive.get(), stream.get(),
                                                   static_cast<int>(m_arguments.size()), m_arguments.data()),
                            "could not run a primitive");
    stream.wait();
}
} // namespace lockstep::cpu::onednn
