// Convolution, pooling and per-sample normalization. An image is width x height x channels.
#include "probe.h"

using namespace probe;

using Flags = std::vector<bool>;
using Pads = std::vector<size_t>;

static const Flags same{true, true, false}, valid{false};

static void Convolve(const std::string& name, const NDShape& kernel, const NDShape& image, const NDShape& strides,
                     const Flags& padding, size_t groups = 1)
{
    Case(name, [&] {
        ShowGradients(Convolution(Param("k", kernel), Input("x", image), strides, {true}, padding, {1}, 1, groups));
    });
}

static void Convolutions()
{
    Convolve("convolution_f64", {3, 2, 2, 2}, {4, 3, 2}, {1, 1, 2}, valid);
    Convolve("convolution_1x1", {1, 1, 3, 2}, {2, 2, 3}, {1, 1, 3}, same);
    Convolve("convolution_1x1_strided", {1, 1, 2, 2}, {4, 4, 2}, {2, 2, 2}, same);
    Convolve("convolution_kernel_2", {2, 2, 1, 2}, {4, 3, 1}, {1, 1, 1}, same);
    Convolve("convolution_kernel_4", {4, 4, 1, 1}, {5, 4, 1}, {1, 1, 1}, same);
    Convolve("convolution_kernel_4_strided", {4, 4, 1, 1}, {6, 5, 1}, {2, 2, 1}, same);
    Convolve("convolution_stride_2_even_image", {3, 3, 2, 2}, {6, 4, 2}, {2, 2, 2}, same);
    Convolve("convolution_stride_3", {3, 3, 1, 1}, {8, 7, 1}, {3, 3, 1}, same);
    Convolve("convolution_uneven_strides", {2, 3, 1, 2}, {7, 5, 1}, {3, 2, 1}, valid);
    Convolve("convolution_one_axis_padded", {3, 3, 1, 1}, {4, 4, 1}, {1, 1, 1}, {false, true, false});
    Convolve("convolution_kernel_as_wide_as_image", {5, 3, 1, 1}, {5, 3, 1}, {1, 1, 1}, same);
    Convolve("convolution_one_stride_for_all", {3, 3, 2, 2}, {5, 5, 2}, {2}, valid);
    Convolve("convolution_short_strides", {3, 3, 2, 1}, {5, 5, 2}, {2, 2}, {true, true});
    Convolve("convolution_1d", {3, 2, 3}, {7, 2}, {2, 2}, {true, false});
    Convolve("convolution_3d", {2, 2, 2, 2, 2}, {3, 3, 3, 2}, {1, 1, 1, 2}, valid);
    Convolve("convolution_3d_padded", {3, 2, 3, 1, 1}, {3, 2, 3, 1}, {1, 1, 2, 1}, {true, true, true, false});
    Convolve("convolution_groups", {3, 3, 2, 4}, {4, 3, 4}, {1, 1, 4}, same, 2);
    Convolve("convolution_depthwise", {3, 3, 1, 3}, {5, 3, 3}, {2, 2, 3}, valid, 3);

    Case("convolution_without_channels", [] {
        ShowGradients(Convolution(Param("k", {2, 2, 3}), Input("x", {3, 3}), {1, 1}, {true}, {false, false}, {1}, 0));
    });
    Case("convolution_kernel_too_large", [] {
        PrintRefusal("build", [] {
            ValueOf(Convolution(Param("k", {4, 4, 1, 1}), Input("x", {3, 3, 1}), {1, 1, 1}, {true}, valid));
        });
    });
}

// The kernel of a transposed convolution is width x height x output channels x input channels.
static void Transposed()
{
    Case("transposed", [] {
        ShowGradients(ConvolutionTranspose(Param("k", {2, 2, 3, 2}), Input("x", {2, 2, 2}), {1, 1, 3}, {true}, valid));
    });
    Case("transposed_strided", [] {
        ShowGradients(ConvolutionTranspose(Param("k", {3, 3, 1, 2}), Input("x", {3, 2, 2}), {2, 2, 1}, {true}, valid));
    });
    Case("transposed_padded", [] {
        ShowGradients(ConvolutionTranspose(Param("k", {3, 3, 1, 1}), Input("x", {3, 2, 1}), {2, 2, 1}, {true}, same));
    });
    Case("transposed_to_output_shape", [] {
        ShowGradients(
            ConvolutionTranspose(Param("k", {3, 3, 1, 1}), Input("x", {3, 2, 1}), {2, 2, 1}, {true}, same, {6, 4, 1}));
    });
    Case("transposed_explicit_pads", [] {
        ShowGradients(ConvolutionTranspose(Param("k", {3, 3, 1, 1}), Input("x", {3, 3, 1}), {2, 2, 1}, {true},
                                           Pads{1, 1, 0}, Pads{1, 1, 0}, {0}, {1}, 0));
    });
}

static void Pool(const std::string& name, const NDShape& image, const NDShape& window, const NDShape& strides,
                 const Flags& padding, bool ceil = false)
{
    Case("max_" + name,
         [&] { ShowGradients(Pooling(Input("x", image), PoolingType::Max, window, strides, padding, ceil)); });
    Case("average_" + name,
         [&] { ShowGradients(Pooling(Input("x", image), PoolingType::Average, window, strides, padding, ceil)); });
}

static void Poolings()
{
    Pool("pooling_f64", {4, 3, 2}, {2, 2}, {2, 1}, valid);
    Pool("pooling_padded", {4, 4, 1}, {3, 3}, {2, 2}, same);
    Pool("pooling_padded_even_window", {3, 3, 1}, {2, 2}, {1, 1}, same);
    Pool("pooling_ceil", {5, 4, 1}, {2, 3}, {2, 2}, valid, true);
    Pool("pooling_gaps", {7, 4, 1}, {2, 1}, {3, 2}, valid);
    Pool("pooling_1d", {7, 2}, {3}, {2}, valid);
    Pool("pooling_3d", {2, 3, 4, 1}, {2, 2, 2}, {1, 1, 2}, valid);
    Pool("pooling_global", {3, 2, 2}, NDShape::Unknown(), {1}, valid);

    Case("average_pooling_counts_padding", [] {
        ShowGradients(Pooling(Input("x", {3, 3, 1}), PoolingType::Average, {3, 3}, {1, 1}, same, false, true));
    });
    Case("max_pooling_explicit_pads", [] {
        ShowGradients(Pooling(Input("x", {4, 3, 1}), PoolingType::Max, {3, 2}, {2, 2}, Pads{1, 0, 0}, Pads{0, 1, 0}));
    });
    Case("max_pooling_tie",
         [] { ShowGradients(Pooling(InputOf("x", {2, 2, 1}, {1, 5, 5, 2}), PoolingType::Max, {2, 2})); });
    Case("unpooling", [] { // CNTK's gradient is wrong
        const Variable image = Given({4, 4, 1}, Data("image", 32));
        ShowValue(Unpooling(Input("x", {2, 2, 1}), image, PoolingType::Max, {2, 2}, {2, 2}));
    });
    Case("unpooling_of_pooling", [] {
        const Variable image = Given({4, 2, 2}, Data("image", 16));
        ShowValue(Unpooling(Pooling(image, PoolingType::Max, {2, 2}, {2, 2}), image, PoolingType::Max, {2, 2}, {2, 2}));
    });

    // A region is left, top, right, bottom.
    Case("roi_pooling", [] {
        const Variable regions = Given({4, 2}, {0, 0, 3, 3, 1, 2, 5, 4, 2, 0, 4, 2, 0, 1, 1, 4});
        ShowGradients(ROIPooling(Input("x", {6, 5, 2}, {0.1, 2}), regions, PoolingType::Max, {2, 2}, 1.0, L""));
    });
    Case("roi_pooling_scaled", [] {
        const Variable regions = Given({4, 1}, {4, 0, 19, 13, 0, 5, 9, 16});
        ShowValue(ROIPooling(Input("x", {6, 5, 1}, {0.1, 2}), regions, PoolingType::Max, {3, 2}, 0.25, L""));
    });
}

static void Normalizations()
{
    Case("local_response", [] { ShowGradients(LocalResponseNormalization(Input("x", {2, 1, 5}), 1, 1.0, 0.8, 0.75)); });
    Case("local_response_wide",
         [] { ShowGradients(LocalResponseNormalization(Input("x", {1, 2, 6}), 2, 2.0, 3.0, 0.5)); });
    Case("mean_variance", [] { ShowGradients(MeanVarianceNormalization(Input("x", {3, 2, 2}))); });
    Case("mean_variance_across_channels",
         [] { ShowGradients(MeanVarianceNormalization(Input("x", {2, 2, 2}), 0.1, true, true)); });
    Case("mean_only", [] { ShowGradients(MeanVarianceNormalization(Input("x", {2, 2, 2}), false, false)); });
    Case("per_dimension", [] {
        ShowGradients(PerDimMeanVarianceNormalize(Input("x", {3}), View({3}, {0.5, -1, 0}), View({3}, {2, 0.5, 4})));
    });
    Case("image_scaler", [] { ShowGradients(ImageScaler(Input("x", {2, 1, 3}), 0.5f, {1, 2, 3}, L"")); });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    Convolutions();
    Transposed();
    Poolings();
    Normalizations();
}
