// The layers of BrainScript, with its defaults and initial weights. CNTKLibrary.h does not include this header.
//
//     const Layer model = Sequential({Convolution(32, {3, 3}, {.activation = ReLU, .pad = true}),
//                                     MaxPooling({2, 2}, {.stride = 2}), Dense(10)});
//     const FunctionPtr z = model(image);
//
// A layer makes its parameters when it is first applied: on the default device, and to fit that input's shape and
// element type. Later applications, also of its copies, share them. An option `name` is the start of the parameters'
// names: "hidden" gives "hidden.W" and "hidden.b".
#pragma once

#include "Lockstep/Operators.h"

#include <type_traits>

namespace CNTK
{
namespace Layers // NOLINT(modernize-concat-nested-namespaces): C++14
{
/// A function of one variable: a layer from below, an operator such as ReLU, or a lambda.
class CNTK_API Layer
{
    template <typename F, typename... Arguments>
    using IfCallable = std::enable_if_t<
        !std::is_same<F, Layer>::value &&
        std::is_convertible<decltype(std::declval<F&>()(std::declval<const Arguments&>()...)), FunctionPtr>::value>;

public:
    /// Passes its input on.
    Layer() = default;
    Layer(FunctionPtr (*op)(const Variable& operand, const std::wstring& name));

    template <typename F, typename = IfCallable<F, Variable>>
    Layer(F function) : m_apply(std::move(function))
    {
    }

    /// `name` is that of the result.
    FunctionPtr operator()(const Variable& input, const std::wstring& name = L"") const;

private:
    std::function<FunctionPtr(const Variable&)> m_apply;
};

/// One value for all axes of a window, or a list of them, whose last entry repeats.
template <typename T>
struct PerAxis
{
    PerAxis(T value = T()) : values(1, value) {}
    PerAxis(std::initializer_list<T> list) : values(list) {}
    PerAxis(std::vector<T> list) : values(std::move(list)) {}

    std::vector<T> values;
};

// Composing.

CNTK_API Layer Sequential(const std::vector<Layer>& layers);

/// The sequence of makeLayer(0) to makeLayer(count - 1).
CNTK_API Layer LayerStack(size_t count, const std::function<Layer(size_t)>& makeLayer);

// Products. A layer fills in the ranks that `init` leaves open, and a `seed` replaces that of `init`.

struct LinearOptions
{
    bool bias = true;
    ParameterInitializer init = GlorotUniformInitializer();
    double initBias = 0;
    size_t inputRank = 0; ///< How many of the input's axes are summed over. 0 is all but `mapRank`.
    size_t mapRank = 0;   ///< How many of its last axes pass through.
    unsigned long seed = SentinelValueForAutoSelectRandomSeed;
    std::wstring name{};
};

/// W * x + b
CNTK_API Layer Linear(const PerAxis<size_t>& outputShape, const LinearOptions& options = {});

struct DenseOptions
{
    Layer activation{};
    bool bias = true;
    ParameterInitializer init = GlorotUniformInitializer();
    double initBias = 0;
    size_t inputRank = 0;
    size_t mapRank = 0;
    unsigned long seed = SentinelValueForAutoSelectRandomSeed;
    std::wstring name{};
};

/// Linear, and then the activation.
CNTK_API Layer Dense(const PerAxis<size_t>& outputShape, const DenseOptions& options = {});

struct EmbeddingOptions
{
    ParameterInitializer init = GlorotUniformInitializer();
    unsigned long seed = SentinelValueForAutoSelectRandomSeed;
    std::wstring name{};
};

/// E * x, which for a sparse one-hot input only looks up a column.
CNTK_API Layer Embedding(size_t size, const EmbeddingOptions& options = {});

// Windows. The input has the window's axes, and then one for the channels. `pad` pads so that a stride of 1 keeps the
// size; `lowerPad` and `upperPad` are explicit amounts instead.

struct ConvolutionOptions
{
    Layer activation{};
    PerAxis<size_t> stride = 1;
    PerAxis<bool> pad = false;
    PerAxis<size_t> lowerPad{};
    PerAxis<size_t> upperPad{};
    PerAxis<size_t> dilation = 1;
    bool bias = true;
    ParameterInitializer init = GlorotUniformInitializer();
    double initBias = 0;
    unsigned long seed = SentinelValueForAutoSelectRandomSeed;
    std::wstring name{};
};

CNTK_API Layer Convolution(size_t outputChannels, const NDShape& window, const ConvolutionOptions& options = {});

struct ConvolutionTransposeOptions
{
    Layer activation{};
    PerAxis<size_t> stride = 1;
    PerAxis<bool> pad = false;
    PerAxis<size_t> lowerPad{};
    PerAxis<size_t> upperPad{};
    PerAxis<size_t> dilation = 1;
    NDShape outputShape{}; ///< With the channels. By default, the smallest that convolves to the input's shape.
    bool bias = true;
    ParameterInitializer init = GlorotUniformInitializer(0.001);
    double initBias = 0;
    unsigned long seed = SentinelValueForAutoSelectRandomSeed;
    std::wstring name{};
};

CNTK_API Layer ConvolutionTranspose(size_t outputChannels, const NDShape& window,
                                    const ConvolutionTransposeOptions& options = {});

struct PoolingOptions
{
    PerAxis<size_t> stride = 1;
    PerAxis<bool> pad = false;
    PerAxis<size_t> lowerPad{};
    PerAxis<size_t> upperPad{};
    bool ceilOutDim = false; ///< Keeps a last window that hangs over the edge.
    bool includePad = false; ///< An average counts the padding too.
};

/// A window of NDShape::Unknown() covers the whole image.
CNTK_API Layer MaxPooling(const NDShape& window, const PoolingOptions& options = {});
CNTK_API Layer AveragePooling(const NDShape& window, const PoolingOptions& options = {});

// Normalization and regularization.

struct BatchNormalizationOptions
{
    bool spatial = false; ///< Statistics for each channel, rather than for each element.
    double initialScale = 1;
    double normalizationTimeConstant = 5000;
    double blendTimeConstant = 0;
    double epsilon = 0.00001;
    bool disableRegularization = false;
    std::wstring name{};
};

CNTK_API Layer BatchNormalization(const BatchNormalizationOptions& options = {});

struct LayerNormalizationOptions
{
    double initScale = 1;
    double initBias = 0;
    std::wstring name{};
};

/// Standardizes each sample, and applies one learned gain and bias to all its elements.
CNTK_API Layer LayerNormalization(const LayerNormalizationOptions& options = {});

struct StabilizerOptions
{
    double steepness = 4;
    std::wstring name{};
};

/// Multiplies by a learned, positive scalar, which starts at 1 for the default steepness.
CNTK_API Layer Stabilizer(const StabilizerOptions& options = {});

CNTK_API Layer Dropout(double rate, unsigned long seed = SentinelValueForAutoSelectRandomSeed);

// Recurrences, which give their output at every step of a sequence. `seeds` is empty, or has an entry for each random
// parameter, in the order given here.

struct LSTMOptions
{
    size_t cellSize = 0; ///< If it differs from the output's size, the output is a projection. 0 is that size.
    bool goBackwards = false;
    bool usePeepholes = false;
    bool enableSelfStabilization = false;
    bool trainInitialState = false; ///< It then starts from 0.
    double initialState = 0.1;
    ParameterInitializer init = GlorotUniformInitializer();
    std::vector<unsigned long> seeds{}; ///< The projection Wmr if any, W, H, and the peepholes Co, Cf and Ci if any.
    std::wstring name{};
};

CNTK_API Layer LSTM(size_t outputSize, const LSTMOptions& options = {});

struct GRUOptions
{
    bool goBackwards = false;
    bool trainInitialState = false;
    double initialState = 0.1;
    ParameterInitializer init = GlorotUniformInitializer();
    std::vector<unsigned long> seeds{}; ///< W, H for the two gates, and Hc for the candidate.
    std::wstring name{};
};

/// The reset gate applies before the product with Hc, as in BrainScript.
CNTK_API Layer GRU(size_t outputSize, const GRUOptions& options = {});
} // namespace Layers
} // namespace CNTK
