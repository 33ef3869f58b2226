#include "Backends/Cpu/OneDnn/Primitives.h"

#include "Backends/Cpu/BusyHost.h"

namespace lockstep::cpu::onednn
{
namespace
{
// oneDNN's constant for an instruction set includes the bits of all the sets that it implies. On aarch64, the same
// bits stand for other sets.
bool HasInstructionSet([[maybe_unused]] dnnl::cpu_isa wanted)
{
#if defined(__x86_64__)
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
#else
    return false;
#endif
}

// The pool's threads survive from one parallel region to the next, and so does their floating-point mode.
void FlushDenormalsInPool(size_t threads, bool flushes)
{
    if (threads == 1)
        return;
    [[maybe_unused]] const auto team = static_cast<int>(threads);
#pragma omp parallel num_threads(team)
    {
        thread_local uint64_t before = 0;
        if (flushes)
            before = FloatMode() & FlushesDenormals;
        SetFloatMode((FloatMode() & ~FlushesDenormals) | (flushes ? FlushesDenormals : before));
    }
}
} // namespace

bool HasBFloat16Instructions()
{
    return HasInstructionSet(dnnl::cpu_isa::avx512_core_bf16);
}

bool HasAmx()
{
    return HasInstructionSet(dnnl::cpu_isa::avx512_core_amx);
}

bool TakesBFloat16()
{
    return HasInstructionSet(dnnl::cpu_isa::avx512_core);
}

PoolScope::PoolScope(size_t threads) : m_threads(threads), m_scope(threads)
{
    // A primitive is built for its number of threads, so on a busy host it keeps them all, and they only stop spinning.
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
    : m_primitive(description.get()), m_scratchBytes(description.scratchpad_desc().get_size()), m_arguments(arguments)
{
    if (m_scratchBytes != 0)
        m_arguments.emplace_back(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
}

// This uses oneDNN's C interface, because the C++ one allocates a map and a vector for each call.
void Primitive::Run(std::initializer_list<const void*> addresses, void* scratch) const
{
    constexpr size_t mostArguments = 4;
    thread_local dnnl::stream stream(CpuEngine());
    std::array<memory, mostArguments> memories;
    std::array<dnnl_exec_arg_t, mostArguments> arguments{};
    for (size_t i = 0; i < m_arguments.size(); ++i)
    {
        memories.at(i) = {m_arguments[i].second, CpuEngine(),
                          i < addresses.size() ? const_cast<void*>(addresses.begin()[i]) : scratch};
        arguments[i] = {m_arguments[i].first, memories[i].get()};
    }
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(m_primitive.get(), stream.get(), static_cast<int>(m_arguments.size()), arguments.data()),
        "could not run a primitive");
    stream.wait();
}
} // namespace lockstep::cpu::onednn
