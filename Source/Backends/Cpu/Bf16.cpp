#include "Backends/Cpu/Bf16.h"

#include "Backends/Cpu/Bf16Primitives.h"

namespace lockstep::cpu
{
using CNTK::MixedPrecision;

bool Supports(MixedPrecision precision)
{
    // The code of an instruction set has the bits of all that it includes.
    const auto needed = static_cast<unsigned>(precision == MixedPrecision::BFloat16 ? dnnl::cpu_isa::avx512_core_bf16
                                                                                    : dnnl::cpu_isa::avx512_core);
    return precision == MixedPrecision::Off ||
           (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

std::unique_ptr<Kernel> MakeBf16Kernel(const ir::Instruction& instruction)
{
    const MixedPrecision precision = CNTK::GetMixedPrecision();
    const bool isProduct = std::holds_alternative<ir::MatMul>(instruction.operation);
    if (precision == MixedPrecision::Off || instruction.outputs[0].element != DataType::Float ||
        (!isProduct && !std::holds_alternative<ir::Convolution>(instruction.operation)))
        return nullptr;
    if (Supports(precision))
        return isProduct ? bf16::MakeProduct(instruction) : bf16::MakeConvolution(instruction);
    static std::once_flag warns;
    std::call_once(warns, Log, CNTK::TraceLevel::Warning,
                   precision == MixedPrecision::BFloat16
                       ? "mixed precision needs a CPU with AVX-512 BF16 or AMX, so this one computes in float"
                       : "emulated mixed precision needs a CPU with AVX-512, so this one computes in float");
    return nullptr;
}

namespace bf16
{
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

// Through the C interface, because the C++ one builds a map and a vector for each call.
void Primitive::Run(std::initializer_list<void*> addresses, void* scratch, dnnl::stream& stream) const
{
    for (size_t i = 0; i < m_memories.size(); ++i)
        m_memories[i].set_data_handle(i < addresses.size() ? addresses.begin()[i] : scratch);
    dnnl::error::wrap_c_api(dnnl_primitive_execute(m_primitive.get(), stream.get(),
                                                   static_cast<int>(m_arguments.size()), m_arguments.data()),
                            "could not run a primitive");
    stream.wait();
}
} // namespace bf16
} // namespace lockstep::cpu
