// Prints a layer as the call of Lockstep/Layers.h that makes it.
#include "BrainScript/Port/Terms.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
namespace layers = cntk::Layers;

Piece ValueOf(bool flag, const std::string& key)
{
    return FlagValue(flag, key);
}

Piece ValueOf(double number, const std::string& key)
{
    return NumberValue(number, key);
}

Piece ValueOf(size_t size, const std::string& key)
{
    return SizeValue(size, key);
}

Piece ValueOf(const cntk::NDShape& shape, const std::string& key)
{
    return ShapeValue(shape, key);
}

template <typename T>
Piece ValueOf(const layers::PerAxis<T>& setting, const std::string& key, size_t rank = SIZE_MAX)
{
    Piece piece = ValueOf(T{setting.values.at(0)}, key);
    piece.type = fmt::format("const PerAxis<{}>&", piece.type);
    const auto equal = static_cast<size_t>(std::ranges::count(setting.values, setting.values[0]));
    if (equal == setting.values.size() && equal <= rank)
        return piece;
    std::vector<std::string> items;
    items.reserve(setting.values.size());
    for (const T value : setting.values)
        items.push_back(ValueOf(value, key).text);
    piece.text = fmt::format("{{{}}}", fmt::join(items, ", "));
    piece.numbers.assign(setting.values.begin(), setting.values.end());
    return piece;
}

// Writes options as designated initializers, so they must be added in the order of their declarations.
template <typename Options>
class OptionWriter
{
public:
    OptionWriter(const Options& given, size_t windowRank) : m_given(given), m_windowRank(windowRank) {}

    void Add(const std::string& key, Code value, bool isDefault)
    {
        for (Piece& piece : value.pieces)
        {
            piece.key = key;
            piece.isDefault = isDefault;
        }
        code += value;
    }

    template <typename T>
    void Add(const std::string& key, T Options::* member)
    {
        const auto value = [&](const Options& options) {
            if constexpr (requires { (options.*member).values; })
                return ValueOf(options.*member, key, m_windowRank);
            else
                return ValueOf(options.*member, key);
        };
        Add(key, value(m_given), value(m_given).text == value(Options()).text);
    }

    void AddWindow()
    {
        Add("stride", &Options::stride);
        Add("pad", &Options::pad);
        Add("lowerPad", &Options::lowerPad);
        Add("upperPad", &Options::upperPad);
    }

    void AddInit(bool withSeed = false)
    {
        const Code init = InitializerCode(m_given.init, withSeed);
        Add("init", init, init.Text() == InitializerCode(Options().init, false).Text());
    }

    void AddSeed()
    {
        if (m_given.seed != cntk::SentinelValueForAutoSelectRandomSeed)
            Add("seed", SeedValue(m_given.seed), false);
    }

    void AddWeights()
    {
        Add("bias", &Options::bias);
        AddInit();
        Add("initBias", &Options::initBias);
    }

    Code code;

private:
    const Options& m_given;
    size_t m_windowRank;
};

template <typename Options>
Code OptionsCode(const Options& options, size_t windowRank)
{
    OptionWriter writer(options, windowRank);
    if constexpr (requires { options.stride; })
        writer.AddWindow();
    if constexpr (requires { options.dilation; })
        writer.Add("dilation", &Options::dilation);
    if constexpr (requires { options.outputShape; })
        writer.Add("outputShape", &Options::outputShape);
    if constexpr (requires { options.bias; })
        writer.AddWeights();
    if constexpr (std::is_same_v<Options, layers::LinearOptions>)
    {
        writer.Add("inputRank", &Options::inputRank);
        writer.Add("mapRank", &Options::mapRank);
    }
    else if constexpr (std::is_same_v<Options, layers::EmbeddingOptions>)
    {
        writer.AddInit();
    }
    else if constexpr (std::is_same_v<Options, layers::PoolingOptions>)
    {
        writer.Add("ceilOutDim", &Options::ceilOutDim);
        writer.Add("includePad", &Options::includePad);
    }
    else if constexpr (std::is_same_v<Options, layers::BatchNormalizationOptions>)
    {
        writer.Add("spatial", &Options::spatial);
        writer.Add("initialScale", &Options::initialScale);
        writer.Add("normalizationTimeConstant", &Options::normalizationTimeConstant);
        writer.Add("blendTimeConstant", &Options::blendTimeConstant);
        writer.Add("epsilon", &Options::epsilon);
        writer.Add("disableRegularization", &Options::disableRegularization);
    }
    else if constexpr (std::is_same_v<Options, layers::LayerNormalizationOptions>)
    {
        writer.Add("initScale", &Options::initScale);
        writer.Add("initBias", &Options::initBias);
    }
    else if constexpr (std::is_same_v<Options, layers::StabilizerOptions>)
    {
        writer.Add("steepness", &Options::steepness);
    }
    else if constexpr (std::is_same_v<Options, layers::LSTMOptions>)
    {
        writer.Add("cellSize", &Options::cellSize);
        writer.Add("goBackwards", &Options::goBackwards);
        writer.Add("usePeepholes", &Options::usePeepholes);
        writer.Add("enableSelfStabilization", &Options::enableSelfStabilization);
        writer.Add("trainInitialState", &Options::trainInitialState);
        writer.AddInit(options.separateGates);
        std::vector<Code> seeds;
        std::ranges::transform(options.seeds, std::back_inserter(seeds), SeedValue);
        writer.Add("seeds", "{" + Joined(seeds) + "}", seeds.empty());
        writer.Add("separateGates", &Options::separateGates);
    }
    if constexpr (requires { options.seed; })
        writer.AddSeed();
    return writer.code;
}
} // namespace

Code LayerCode(Terms& terms, const LayerDescription& layer, bool hasActivation)
{
    const bool isLinear = layer.function == "Linear";
    if (hasActivation && !isLinear && !layer.function.starts_with("Convolution"))
        return {};
    std::vector<Code> arguments;
    if (layer.size.size() > 1)
        arguments.emplace_back(ShapeValue(layer.size, "").text);
    if (layer.size.size() == 1)
        arguments.emplace_back(
            terms.Named(SizeValue(layer.size[0], "size"), layer.call, layer.call->function->positional[0]));
    if (!layer.window.empty())
        arguments.emplace_back(ShapeValue(layer.window, "window"));
    Code code = (hasActivation && isLinear ? "Dense" : layer.function) + "(" + Joined(arguments);
    if (hasActivation)
        code += Piece{.key = "activation"};
    return code +
           std::visit([&](const auto& options) { return OptionsCode(options, layer.window.size()); }, layer.options) +
           ")";
}
} // namespace lockstep::brainscript::port
