// Matrix products in bfloat16 with oneDNN.
#include "Backends/Cpu/OneDnn/Primitives.h"
#include "Backends/Gemm.h"

namespace lockstep::cpu::onednn
{
namespace
{
class ProductPass
{
public:
    ProductPass(const ir::Instruction& instruction, ir::RowCounts rows) : m_gemm(DescribeGemm(instruction, rows))
    {
        const bool addsUp = m_gemm.batch > 1 && m_gemm.strideC == 0;
        m_calls = addsUp ? m_gemm.batch : 1;
        m_first = Describe(false);
        if (addsUp)
            m_later = Describe(true);
    }

    void Run(const KernelCall& call, RoundedOperands& operands, dnnl::stream& stream) const
    {
        const size_t operandBytes = operands.Bytes(call, 0) + operands.Bytes(call, 1);
        std::byte* room =
            call.workspace->Reserve(operandBytes + std::max(m_first.ScratchBytes(), m_later.ScratchBytes()));
        auto* a = static_cast<uint16_t*>(operands.Round(call, 0, room));
        auto* b = static_cast<uint16_t*>(operands.Round(call, 1, room + operands.Bytes(call, 0)));
        for (size_t i = 0; i < m_calls; ++i)
            (i == 0 ? m_first : m_later)
                .Run({a + i * m_gemm.strideA, b + i * m_gemm.strideB, call.outputs[0]}, room + operandBytes, stream);
    }

private:
    // An operand with a stride of 0 is described as a batch of one, which oneDNN broadcasts.
    memory::desc Matrix(size_t height, size_t width, bool isTransposed, size_t stride, memory::data_type type) const
    {
        using Tag = memory::format_tag;
        if (m_calls == m_gemm.batch)
            return {{Signed(height), Signed(width)}, type, isTransposed ? Tag::ba : Tag::ab};
        return {{Signed(stride == 0 ? 1 : m_gemm.batch), Signed(height), Signed(width)},
                type,
                isTransposed ? Tag::acb : Tag::abc};
    }

    Primitive Describe(bool adds) const
    {
        const memory::desc a = Matrix(m_gemm.m, m_gemm.k, m_gemm.transposeA, m_gemm.strideA, memory::data_type::bf16);
        const memory::desc b = Matrix(m_gemm.k, m_gemm.n, m_gemm.transposeB, m_gemm.strideB, memory::data_type::bf16);
        const memory::desc c = Matrix(m_gemm.m, m_gemm.n, false, m_gemm.strideC, memory::data_type::f32);
        dnnl::primitive_attr attributes = WithOwnScratchpad();
        dnnl::post_ops sum;
        sum.append_sum();
        if (adds)
            attributes.set_post_ops(sum);
#if DNNL_VERSION_MAJOR >= 3
        const dnnl::matmul::primitive_desc description(CpuEngine(), a, b, c, attributes);
#else
        const dnnl::matmul::primitive_desc description(dnnl::matmul::desc(a, b, c), attributes, CpuEngine());
#endif
        return {description, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}}};
    }

    Gemm m_gemm;
    size_t m_calls = 1; // Products that are summed into one result need a separate call each.
    Primitive m_first;
    Primitive m_later;
};
} // namespace

std::unique_ptr<Kernel> MakeBFloat16Product(const ir::Instruction& instruction)
{
    return std::make_unique<PassKernel<ProductPass>>(instruction);
}
} // namespace lockstep::cpu::onednn
