#include "Backends/Cuda/Cudnn.h"

namespace lockstep::cuda
{
namespace
{
using ir::ConvolutionPart;

// cuDNN takes alpha and beta in the element type.
const void* Scalar(DataType element, bool one)
{
    static constexpr std::array<float, 2> floats{0, 1};
    static constexpr std::array<double, 2> doubles{0, 1};
    return element == DataType::Float ? static_cast<const void*>(&floats.at(one ? 1 : 0)) : &doubles.at(one ? 1 : 0);
}

class Pass final : public WindowPass
{
public:
    Pass(const Context& context, cudnnHandle_t handle, const WindowCall& call)
        : m_context(context), m_handle(handle), m_call(call), m_descriptors(call, AllowsTf32())
    {
        const auto* convolution = std::get_if<ir::Convolution>(&call.operation);
        if (!convolution)
            return;
        const CudnnDescriptors& d = m_descriptors;
        if (convolution->computes == ConvolutionPart::Output)
            Choose<cudnnConvolutionFwdAlgoPerf_t>(LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionForwardAlgorithm_v7),
                                                  LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionForwardWorkspaceSize),
                                                  d.image.get(), d.kernel.get(), d.output.get());
        else if (convolution->computes == ConvolutionPart::Image)
            Choose<cudnnConvolutionBwdDataAlgoPerf_t>(
                LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionBackwardDataAlgorithm_v7),
                LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionBackwardDataWorkspaceSize), d.kernel.get(), d.output.get(),
                d.image.get());
        else
            Choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
                LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionBackwardFilterAlgorithm_v7),
                LOCKSTEP_CUDNN_SYMBOL(cudnnGetConvolutionBackwardFilterWorkspaceSize), d.image.get(), d.output.get(),
                d.kernel.get());
    }

    size_t WorkspaceBytes() const override { return m_workspaceBytes; }

    void Run(const void* first, const void* second, void* result, void* workspace, bool accumulate) override
    {
        m_context.Enter();
        const CudnnDescriptors& d = m_descriptors;
        const void* alpha = Scalar(m_call.element, true);
        const void* beta = Scalar(m_call.element, accumulate);
        const auto* convolution = std::get_if<ir::Convolution>(&m_call.operation);
        if (std::holds_alternative<ir::Pool>(m_call.operation))
            LOCKSTEP_CUDNN(cudnnPoolingForward, m_handle, d.pooling.get(), alpha, d.image.get(), first, beta,
                           d.output.get(), result);
        else if (!convolution) // An average's gradient ignores the forward result, so `second` stands in for it.
            LOCKSTEP_CUDNN(cudnnPoolingBackward, m_handle, d.pooling.get(), alpha, d.output.get(), second,
                           d.output.get(), second, d.image.get(), first, beta, d.image.get(), result);
        else if (convolution->computes == ConvolutionPart::Output)
            LOCKSTEP_CUDNN(cudnnConvolutionForward, m_handle, alpha, d.image.get(), first, d.kernel.get(), second,
                           d.convolution.get(), static_cast<cudnnConvolutionFwdAlgo_t>(m_algorithm), workspace,
                           m_workspaceBytes, beta, d.output.get(), result);
        else if (convolution->computes == ConvolutionPart::Image)
            LOCKSTEP_CUDNN(cudnnConvolutionBackwardData, m_handle, alpha, d.kernel.get(), first, d.output.get(), second,
                           d.convolution.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(m_algorithm), workspace,
                           m_workspaceBytes, beta, d.image.get(), result);
        else
            LOCKSTEP_CUDNN(cudnnConvolutionBackwardFilter, m_handle, alpha, d.image.get(), first, d.output.get(),
                           second, d.convolution.get(), static_cast<cudnnConvolutionBwdFilterAlgo_t>(m_algorithm),
                           workspace, m_workspaceBytes, beta, d.kernel.get(), result);
    }

private:
    // Chooses the best deterministic algorithm whose workspace is modest or, if there is none, the one with the
    // smallest workspace. The ranking comes from cuDNN's heuristics, because timing the algorithms would make reruns
    // differ.
    template <typename Estimate>
    void Choose(const auto& estimate, const auto& sizeOf, auto* first, auto* second, auto* result)
    {
        constexpr size_t modestBytes = size_t{1} << 30;
        std::vector<Estimate> estimates(32);
        int count = 0;
        Check(estimate(m_handle, first, second, m_descriptors.convolution.get(), result,
                       static_cast<int>(estimates.size()), &count, estimates.data()),
              "asking cuDNN for convolution algorithms");
        estimates.resize(static_cast<size_t>(count));

        m_workspaceBytes = SIZE_MAX;
        for (const Estimate& candidate : estimates)
        {
            // cuDNN lists an algorithm once for each math type. Tensor-core entries count only with TF32 or bfloat16.
            const bool isPlainMath = candidate.mathType == CUDNN_DEFAULT_MATH || candidate.mathType == CUDNN_FMA_MATH;
            size_t bytes = 0;
            if (m_workspaceBytes > modestBytes && (isPlainMath || AllowsTf32() || m_call.isBFloat16) &&
                candidate.status == CUDNN_STATUS_SUCCESS && candidate.determinism == CUDNN_DETERMINISTIC &&
                sizeOf(m_handle, first, second, m_descriptors.convolution.get(), result, candidate.algo, &bytes) ==
                    CUDNN_STATUS_SUCCESS &&
                bytes < m_workspaceBytes)
            {
                m_algorithm = static_cast<int>(candidate.algo);
                m_workspaceBytes = bytes;
            }
        }
        if (m_workspaceBytes == SIZE_MAX)
            throw std::runtime_error("cuDNN has no deterministic algorithm for this convolution");
    }

    const Context& m_context;
    cudnnHandle_t m_handle;
    WindowCall m_call;
    CudnnDescriptors m_descriptors;
    int m_algorithm = 0;
    size_t m_workspaceBytes = 0;
};
} // namespace

Cudnn::Cudnn(const Context& context) : m_context(context)
{
    CUstream stream = context.Use(Stream::Compute);
    LOCKSTEP_CUDNN(cudnnCreate, &m_handle);
    LOCKSTEP_CUDNN(cudnnSetStream, m_handle, stream);
}

std::unique_ptr<WindowPass> Cudnn::Prepare(const WindowCall& call) const
{
    m_context.Enter();
    return std::make_unique<Pass>(m_context, m_handle, call);
}
} // namespace lockstep::cuda
