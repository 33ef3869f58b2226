// Convolution of channels-last floats through oneDNN.
#include "Backends/Cpu/Convolutions/Algorithms.h"
#include "Backends/Cpu/Parallel.h"

#include <dnnl.hpp>

#include <algorithm>
#include <map>

namespace lockstep::cpu
{
namespace
{
using dnnl::memory;
using ir::ConvolutionPart;

const dnnl::engine& Engine()
{
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

memory::dim Dim(size_t size)
{
    return static_cast<memory::dim>(size);
}

// A convolution in oneDNN's terms.
struct Geometry
{
    Geometry(const ir::Convolution& convolution, size_t rows)
    {
        memory::dims imageDims{Dim(rows), Dim(convolution.channels)};
        memory::dims outputDims{Dim(rows), Dim(convolution.maps)};
        memory::dims kernelDims{Dim(convolution.maps / convolution.groups),
                                Dim(convolution.channels / convolution.groups)};
        if (convolution.groups > 1)
            kernelDims.insert(kernelDims.begin(), Dim(convolution.groups));
        for (const ir::WindowAxis& axis : convolution.window.axes)
        {
            imageDims.push_back(Dim(axis.input));
            outputDims.push_back(Dim(axis.output));
            kernelDims.push_back(Dim(axis.size));
            strides.push_back(Dim(axis.stride));
            gaps.push_back(Dim(axis.dilation - 1));
            before.push_back(axis.padding);
            after.push_back(std::max<ptrdiff_t>(axis.PaddingAfter(), 0));
        }
        using Tag = memory::format_tag;
        const Tag channelsLast = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}.at(strides.size() - 1);
        const Tag rowMajor = std::array{Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef}.at(kernelDims.size() - 3);
        image = {imageDims, memory::data_type::f32, channelsLast};
        output = {outputDims, memory::data_type::f32, channelsLast};
        plainKernel = {kernelDims, memory::data_type::f32, rowMajor};
        kernel = {kernelDims, memory::data_type::f32, Tag::any};
    }

    // `leading` is what the pass takes before the tensors, and `hint` what it takes after them.
    template <typename Pass>
    typename Pass::primitive_desc Describe(const auto& leading, const auto&... hint) const
    {
        dnnl::primitive_attr attributes;
        attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
        return std::apply(
            [&](auto... kinds) {
#if DNNL_VERSION_MAJOR >= 3
                return typename Pass::primitive_desc(Engine(), kinds..., image, kernel, output, strides, gaps, before,
                                                     after, hint..., attributes);
#else
                const typename Pass::desc operation(kinds..., image, kernel, output, strides, gaps, before, after);
                return typename Pass::primitive_desc(operation, attributes, Engine(), hint...);
#endif
            },
            leading);
    }

    memory::desc image;
    memory::desc output;
    memory::desc plainKernel;
    memory::desc kernel; // In whichever layout a pass likes best.
    memory::dims strides;
    memory::dims gaps;
    memory::dims before;
    memory::dims after;
};

memory Unbound(const memory::desc& description)
{
    return {description, Engine(), DNNL_MEMORY_NONE};
}

// One pass for one row count.
class Pass
{
public:
    Pass(const ir::Convolution& convolution, size_t rows) : m_computes(convolution.computes)
    {
        const Geometry geometry(convolution, rows);
        const std::tuple direct(dnnl::algorithm::convolution_direct);
        const auto forward = geometry.Describe<dnnl::convolution_forward>(
            std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), direct));
        if (m_computes == ConvolutionPart::Output)
        {
            Adopt(geometry, forward, forward.weights_desc(), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
        }
        else if (m_computes == ConvolutionPart::Image)
        {
            const auto pass = geometry.Describe<dnnl::convolution_backward_data>(direct, forward);
            Adopt(geometry, pass, pass.weights_desc(), {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST});
        }
        else
        {
            const auto pass = geometry.Describe<dnnl::convolution_backward_weights>(direct, forward);
            Adopt(geometry, pass, pass.diff_weights_desc(), {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST});
        }
    }

    void Run(const KernelCall& call, dnnl::stream& stream)
    {
        for (size_t part = 0, input = 0; part < m_parts.size(); ++part)
            m_parts[part].set_data_handle(part == static_cast<size_t>(m_computes) ? call.outputs[0]
                                                                                  : call.inputs[input++]);
        std::byte* scratch = call.workspace->Reserve(m_packedBytes + m_scratchBytes);
        m_packedKernel.set_data_handle(scratch);
        m_scratchpad.set_data_handle(scratch + m_packedBytes);

        if (m_computes != ConvolutionPart::Kernel)
            Execute(m_reorder, m_reorderArguments, stream);
        Execute(m_primitive, m_arguments, stream);
        if (m_computes == ConvolutionPart::Kernel)
            Execute(m_reorder, m_reorderArguments, stream);
        stream.wait();
    }

private:
    void Adopt(const Geometry& geometry, const dnnl::primitive_desc& pass, const memory::desc& packed,
               std::array<int, 3> names)
    {
        m_primitive = dnnl::primitive(pass);
        m_parts = {Unbound(geometry.image), Unbound(geometry.plainKernel), Unbound(geometry.output)};
        m_packedKernel = Unbound(packed);
        m_scratchpad = Unbound(pass.scratchpad_desc());
        m_packedBytes = RoundUp(packed.get_size(), Storage::Alignment);
        m_scratchBytes = pass.scratchpad_desc().get_size();
        m_arguments = {{names[0], m_parts[0].get()}, {names[1], m_packedKernel.get()}, {names[2], m_parts[2].get()}};
        if (m_scratchBytes != 0)
            m_arguments.push_back({DNNL_ARG_SCRATCHPAD, m_scratchpad.get()});

        const bool unpacks = m_computes == ConvolutionPart::Kernel;
        const memory& from = unpacks ? m_packedKernel : m_parts[1];
        const memory& to = unpacks ? m_parts[1] : m_packedKernel;
        m_reorder = dnnl::reorder(from, to);
        m_reorderArguments = {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, to.get()}};
    }

    // Through the C interface, because the C++ one builds a map and a vector for each call.
    static void Execute(const dnnl::primitive& primitive, const std::vector<dnnl_exec_arg_t>& arguments,
                        dnnl::stream& stream)
    {
        dnnl::error::wrap_c_api(
            dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments.size()), arguments.data()),
            "oneDNN could not run a convolution");
    }

    ConvolutionPart m_computes;
    dnnl::primitive m_primitive;
    dnnl::primitive m_reorder;
    std::array<memory, 3> m_parts; // By ConvolutionPart.
    memory m_packedKernel;
    memory m_scratchpad;
    size_t m_packedBytes = 0;
    size_t m_scratchBytes = 0;
    std::vector<dnnl_exec_arg_t> m_arguments;
    std::vector<dnnl_exec_arg_t> m_reorderArguments;
};

class OneDnnConvolution final : public Kernel
{
public:
    OneDnnConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction)
        : m_convolution(convolution), m_inputs(instruction.inputs), m_stream(Engine())
    {
    }

    void Run(const KernelCall& call) override
    {
        const size_t rows = std::max(m_inputs[0].Rows(call.rows), m_inputs[1].Rows(call.rows));
        const std::pair key(rows, CurrentWorker().Threads());
        constexpr size_t mostPasses = 64;
        if (m_passes.size() == mostPasses && !m_passes.contains(key))
            m_passes.clear();
        const ComputeScope scope(key.second);
        try
        {
            m_passes.try_emplace(key, m_convolution, rows).first->second.Run(call, m_stream);
        }
        catch (const dnnl::error& error)
        {
            throw std::runtime_error(error.what());
        }
    }

private:
    const ir::Convolution& m_convolution;
    const std::vector<ir::Type>& m_inputs;
    dnnl::stream m_stream;
    std::map<std::pair<size_t, size_t>, Pass> m_passes; // oneDNN builds the row and thread counts into a primitive.
};

// oneDNN derives the output size from paddings that are not negative.
bool FitsOneDnn(const ir::WindowAxis& axis)
{
    return axis.padding >= 0 && axis.PaddingAfter() + static_cast<ptrdiff_t>(axis.stride) > 0;
}

// For the gradient of a strided 1x1 kernel, oneDNN 2.6 packs whole vectors of channels, and overruns its scratchpad if
// there are fewer.
bool OverrunsInOneDnn(const ir::Convolution& convolution)
{
    constexpr size_t widestVector = 16;
    return convolution.computes == ConvolutionPart::Kernel && convolution.window.Taps() == 1 &&
           convolution.window.ProductOf(&ir::WindowAxis::stride) > 1 &&
           convolution.channels / convolution.groups < widestVector;
}
} // namespace

std::unique_ptr<Kernel> MakeOneDnnConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction)
{
    const std::vector<ir::WindowAxis>& axes = convolution.window.axes;
    if (instruction.outputs[0].element != DataType::Float || axes.empty() || !std::ranges::all_of(axes, FitsOneDnn) ||
        OverrunsInOneDnn(convolution))
        return nullptr;
    return std::make_unique<OneDnnConvolution>(convolution, instruction);
}
} // namespace lockstep::cpu
