// Translates a WindowCall into cuDNN's descriptors. This needs no GPU.
#pragma once

#include "Backends/Cuda/Library.h"
#include "Backends/Gpu/GpuCompute.h"

#include <cudnn.h>

#define LOCKSTEP_CUDNN_SYMBOL(name) LOCKSTEP_SYMBOL(lockstep::cuda::CudnnLibrary(), name)
#define LOCKSTEP_CUDNN(name, ...) lockstep::cuda::Check(LOCKSTEP_CUDNN_SYMBOL(name)(__VA_ARGS__), #name)

namespace lockstep::cuda
{
const Library& CudnnLibrary();
void Check(cudnnStatus_t status, const char* call);

/// The constructor throws unless cuDNN accepts the descriptors and derives the expected output size from them.
struct CudnnDescriptors
{
    CudnnDescriptors(const WindowCall& call, bool allowTf32);

    std::shared_ptr<cudnnTensorStruct> image;
    std::shared_ptr<cudnnTensorStruct> output;
    std::shared_ptr<cudnnFilterStruct> kernel;
    std::shared_ptr<cudnnConvolutionStruct> convolution;
    std::shared_ptr<cudnnPoolingStruct> pooling;
};
} // namespace lockstep::cuda
