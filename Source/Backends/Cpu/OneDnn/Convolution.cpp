// Convolution of channels-last images with oneDNN.
#include "Backends/Cpu/OneDnn/Primitives.h"

#include <algorithm>

namespace lockstep::cpu::onednn
{
namespace
{
using Part = ir::ConvolutionPart;

// Describes a convolution to oneDNN. The tensor that is computed is always in float, and the two operands may be
// bfloat16.
class Description
{
public:
    Description(const ir::Convolution& convolution, size_t rows, Operands operands)
        : m_computes(convolution.computes), m_operands(operands)
    {
        memory::dims image{Signed(rows), Signed(convolution.channels)};
        memory::dims output{Signed(rows), Signed(convolution.maps)};
        memory::dims kernel{Signed(convolution.maps / convolution.groups),
                            Signed(convolution.channels / convolution.groups)};
        if (convolution.groups > 1)
            kernel.insert(kernel.begin(), Signed(convolution.groups));
        for (const ir::WindowAxis& axis : convolution.window.axes)
        {
            image.push_back(Signed(axis.input));
            output.push_back(Signed(axis.output));
            kernel.push_back(Signed(axis.size));
            m_strides.push_back(Signed(axis.stride));
            m_gaps.push_back(Signed(axis.dilation - 1));
            m_before.push_back(axis.padding);
            m_after.push_back(std::max<ptrdiff_t>(axis.PaddingAfter(), 0));
        }
        m_dims = {image, kernel, output};
    }

    /// Describes one tensor of the pass that computes `computes`. oneDNN is free to choose the kernel's layout.
    memory::desc Of(Part part, Part computes) const
    {
        using Tag = memory::format_tag;
        return {m_dims.at(static_cast<size_t>(part)),
                part == computes || m_operands == Operands::Float ? memory::data_type::f32 : memory::data_type::bf16,
                part == Part::Kernel ? Tag::any : std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}.at(m_strides.size() - 1)};
    }

    memory::desc PlainKernel() const
    {
        using Tag = memory::format_tag;
        return {m_dims[1], memory::data_type::f32,
                std::array{Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef}.at(m_dims[1].size() - 3)};
    }

    dnnl::primitive_desc Pass() const
    {
        const std::tuple direct(dnnl::algorithm::convolution_direct);
        auto forward = Describe<dnnl::convolution_forward>(
            Part::Output, std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), direct));
        if (m_computes == Part::Image)
            return Describe<dnnl::convolution_backward_data>(m_computes, direct, forward);
        if (m_computes == Part::Kernel)
            return Describe<dnnl::convolution_backward_weights>(m_computes, direct, forward);
        return forward;
    }

private:
    // `leading` holds the arguments that oneDNN expects before the tensors, and `hint` those that it expects after
    // them.
    template <typename Kind>
    typename Kind::primitive_desc Describe(Part computes, const auto& leading, const auto&... hint) const
    {
        const memory::desc image = Of(Part::Image, computes);
        const memory::desc kernel = Of(Part::Kernel, computes);
        const memory::desc output = Of(Part::Output, computes);
        return std::apply(
            [&](auto... kinds) {
#if DNNL_VERSION_MAJOR >= 3
                return typename Kind::primitive_desc(CpuEngine(), kinds..., image, kernel, output, m_strides, m_gaps,
                                                     m_before, m_after, hint..., WithOwnScratchpad());
#else
                const typename Kind::desc operation(kinds..., image, kernel, output, m_strides, m_gaps, m_before,
                                                    m_after);
                return typename Kind::primitive_desc(operation, WithOwnScratchpad(), CpuEngine(), hint...);
#endif
            },
            leading);
    }

    Part m_computes;
    Operands m_operands;
    std::array<memory::dims, 3> m_dims; // Indexed by ConvolutionPart.
    memory::dims m_strides;
    memory::dims m_gaps;
    memory::dims m_before;
    memory::dims m_after;
};

template <Operands Given>
class ConvolutionPass
{
public:
    ConvolutionPass(const ir::Instruction& instruction, ir::RowCounts rows)
        : m_computes(std::get<ir::Convolution>(instruction.operation).computes)
    {
        const Description description(std::get<ir::Convolution>(instruction.operation),
                                      std::max(instruction.inputs[0].Rows(rows), instruction.inputs[1].Rows(rows)),
                                      Given);
        const dnnl::primitive_desc pass = description.Pass();
        const bool unpacks = m_computes == Part::Kernel;
        const memory::desc packed = unpacks ? pass.diff_weights_desc(0) : pass.weights_desc(0);
        m_packedBytes = RoundUp(packed.get_size(), Storage::Alignment);
        m_pass = {
            pass,
            {{m_computes == Part::Image ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, description.Of(Part::Image, m_computes)},
             {unpacks ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, packed},
             {m_computes == Part::Output ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST,
              description.Of(Part::Output, m_computes)}}};
        const memory::desc from = unpacks ? packed : description.PlainKernel();
        const memory::desc to = unpacks ? description.PlainKernel() : packed;
        m_reorder = {dnnl::reorder::primitive_desc(CpuEngine(), from, CpuEngine(), to, WithOwnScratchpad()),
                     {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
    }

    // The operands are the two of image, kernel and output that are not computed. The kernel needs no separate
    // rounding, because reordering it also converts it.
    void Run(const KernelCall& call, RoundedOperands& operands, dnnl::stream& stream) const
    {
        constexpr bool rounds = Given == Operands::BFloat16;
        const auto operand = [&](size_t index, std::byte* room) {
            return rounds ? operands.Round(call, index, room) : call.inputs[index];
        };
        const size_t imageBytes = rounds && m_computes != Part::Image ? operands.Bytes(call, 0) : 0;
        const size_t outputBytes = rounds && m_computes != Part::Output ? operands.Bytes(call, 1) : 0;
        std::byte* room = call.workspace->Reserve(imageBytes + outputBytes + m_packedBytes +
                                                  std::max(m_pass.ScratchBytes(), m_reorder.ScratchBytes()));
        std::byte* packed = room + imageBytes + outputBytes;
        std::byte* scratch = packed + m_packedBytes;

        void* image = m_computes == Part::Image ? call.outputs[0] : operand(0, room);
        void* output = m_computes == Part::Output ? call.outputs[0] : operand(1, room + imageBytes);
        if (m_computes != Part::Kernel)
            m_reorder.Run({call.inputs[m_computes == Part::Image ? 0 : 1], packed}, scratch, stream);
        m_pass.Run({image, packed, output}, scratch, stream);
        if (m_computes == Part::Kernel)
            m_reorder.Run({packed, call.outputs[0]}, scratch, stream);
    }

private:
    Part m_computes;
    Primitive m_pass;
    Primitive m_reorder;
    size_t m_packedBytes = 0;
};

// oneDNN derives the output size from the paddings, which must not be negative.
bool TakesAxis(const ir::WindowAxis& axis)
{
    return axis.padding >= 0 && axis.PaddingAfter() + static_cast<ptrdiff_t>(axis.stride) > 0;
}

// In oneDNN 2.6, a strided 1x1 convolution packs whole vectors of channels, and overruns its scratchpad if there are
// fewer channels than that.
bool MayOverrun(const ir::Convolution& convolution, Operands operands)
{
    constexpr size_t widestVector = 16;
    const size_t channels = convolution.channels / convolution.groups;
    return convolution.window.Taps() == 1 && convolution.window.ProductOf(&ir::WindowAxis::stride) > 1 &&
           (operands == Operands::BFloat16 ? channels % widestVector != 0
                                           : convolution.computes == Part::Kernel && channels < widestVector);
}

bool HasTunedBFloat16Code(const ir::Convolution& convolution)
{
    try
    {
        const dnnl::primitive_desc pass = Description(convolution, 1, Operands::BFloat16).Pass();
        return !std::string_view(pass.impl_info_str()).starts_with("ref");
    }
    catch (const dnnl::error&)
    {
        return false;
    }
}
} // namespace

std::unique_ptr<Kernel> MakeConvolution(const ir::Instruction& instruction, Operands operands)
{
    const auto& convolution = std::get<ir::Convolution>(instruction.operation);
    const std::vector<ir::WindowAxis>& axes = convolution.window.axes;
    if (instruction.outputs[0].element != DataType::Float || axes.empty() || !std::ranges::all_of(axes, TakesAxis) ||
        MayOverrun(convolution, operands))
        return nullptr;
    if (operands == Operands::Float)
        return std::make_unique<PassKernel<ConvolutionPass<Operands::Float>>>(instruction);
    if (!HasTunedBFloat16Code(convolution))
        return nullptr;
    return std::make_unique<PassKernel<ConvolutionPass<Operands::BFloat16>>>(instruction);
}
} // namespace lockstep::cpu::onednn
