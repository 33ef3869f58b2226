// Running a ParameterInitializer.
#include "Graph/Initializers.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Tensor/RandomViews.h"

#include <cmath>
#include <map>

using namespace CNTK;

// The keys and type names must stay CNTK's, because model files store them.
namespace lockstep
{
namespace
{
ParameterInitializer Seeded(const wchar_t* type, double scale, unsigned long seed)
{
    if (!std::isfinite(scale) || scale <= 0)
        ThrowInvalidArgument("the scale of an initializer must be more than 0, but is {}", scale);
    ParameterInitializer initializer;
    initializer.Add(L"initializerType", type, L"scale", scale, L"randomSeed", size_t{seed});
    return initializer;
}

ParameterInitializer Ranked(const wchar_t* type, double scale, int outputRank, int filterRank, unsigned long seed)
{
    ParameterInitializer initializer = Seeded(type, scale, seed);
    initializer.Add(L"outputRank", outputRank, L"filterRank", filterRank);
    return initializer;
}

struct Fans
{
    double in;
    double out;
};

Fans FansOf(const NDShape& shape, const ParameterInitializer& initializer)
{
    const auto rankOf = [&](const wchar_t* key, int fallback) {
        const int rank = initializer[key].Value<int>();
        return static_cast<ptrdiff_t>(rank == SentinelValueForInferParamInitRank ? fallback : rank);
    };
    const bool outputsAreLast = rankOf(L"outputRank", DefaultParamInitOutputRank) < 0;
    const auto outputRank = static_cast<size_t>(std::abs(rankOf(L"outputRank", DefaultParamInitOutputRank)));
    const auto filterRank = static_cast<size_t>(rankOf(L"filterRank", DefaultParamInitFilterRank));
    if (filterRank > shape.Rank() || filterRank + outputRank > shape.Rank())
        ThrowInvalidArgument("an initializer's filter rank and output rank do not fit the shape {}", Describe(shape));

    const size_t firstOutput = outputsAreLast ? shape.Rank() - outputRank : filterRank;
    const auto outputs = static_cast<double>(shape.SubShape(firstOutput, firstOutput + outputRank).TotalSize());
    return {static_cast<double>(shape.TotalSize()) / outputs,
            outputs * static_cast<double>(shape.SubShape(0, filterRank).TotalSize())};
}

void FillBilinear(NDArrayView& view, size_t width, size_t height)
{
    const NDShape& shape = view.Shape();
    if (width != height || shape.Rank() != 4 || shape != NDShape{width, width, shape[2], shape[2]})
        ThrowInvalidArgument(
            "a {} x {} bilinear initializer needs a shape of size x size x channels x channels, not {}", width, height,
            Describe(shape));
    const size_t factor = (width + 1) / 2;
    const auto tent = [&](size_t i) {
        return 1 - std::abs(static_cast<double>(i) - static_cast<double>(width - 1) / 2) / static_cast<double>(factor);
    };
    view.SetValue(0.0);
    WithElementType(view.GetDataType(), [&]<typename T> {
        for (size_t channel = 0; channel < shape[2]; ++channel)
            for (size_t i = 0; i < width * width; ++i)
                view.WritableDataBuffer<T>()[channel * (shape[2] + 1) * width * width + i] =
                    static_cast<T>(tent(i % width) * tent(i / width));
    });
}

// The range or deviation is sqrt(numerator / fan).
struct FanRule
{
    bool isUniform;
    double numerator;
    bool addsFanOut;
};

void FillByFans(NDArrayView& view, const std::wstring& type, double scale, size_t seed, const Fans& fans)
{
    static const std::map<std::wstring, FanRule> rules{{L"xavier", {true, 3, false}},
                                                       {L"glorotUniform", {true, 6, true}},
                                                       {L"glorotNormal", {false, 2, true}},
                                                       {L"heUniform", {true, 6, false}},
                                                       {L"heNormal", {false, 2, false}}};
    if (!rules.contains(type))
        ThrowInvalidArgument("there is no initializer of type '{}'", ToUtf8(type));
    const FanRule& rule = rules.at(type);
    const double spread = scale * std::sqrt(rule.numerator / (fans.in + (rule.addsFanOut ? fans.out : 0)));
    if (rule.isUniform)
        FillUniform(view, -spread, spread, seed);
    else
        FillNormal(view, 0, spread, seed, HUGE_VAL);
}
} // namespace

ParameterInitializer WithSeed(ParameterInitializer initializer)
{
    if (initializer.Contains(L"randomSeed"))
        initializer[L"randomSeed"] = size_t{ResolveSeed(initializer[L"randomSeed"].Value<size_t>())};
    return initializer;
}

void Initialize(NDArrayView& view, const ParameterInitializer& initializer)
{
    const auto& type = initializer[L"initializerType"].Value<std::wstring>();
    if (type == L"constant")
        return view.SetValue(initializer[L"value"].Value<double>());
    if (type == L"bilinear")
        return FillBilinear(view, initializer[L"kernelWidth"].Value<size_t>(),
                            initializer[L"kernelHeight"].Value<size_t>());

    const double scale = initializer[L"scale"].Value<double>();
    const size_t seed = initializer[L"randomSeed"].Value<size_t>();
    if (type == L"uniform1")
        FillUniform(view, -scale, scale, seed);
    else if (type == L"TruncNormal")
        FillNormal(view, 0, scale, seed, 2);
    else if (type == L"normal")
        FillNormal(view, 0, scale, seed, HUGE_VAL);
    else
        FillByFans(view, type, scale, seed, FansOf(view.Shape(), initializer));
}
} // namespace lockstep

namespace CNTK
{
using lockstep::Ranked;
using lockstep::Seeded;

ParameterInitializer ConstantInitializer(double value)
{
    ParameterInitializer initializer;
    initializer.Add(L"initializerType", L"constant", L"value", value);
    return initializer;
}

ParameterInitializer UniformInitializer(double scale, unsigned long seed)
{
    return Seeded(L"uniform1", scale, seed);
}

ParameterInitializer TruncatedNormalInitializer(double scale, unsigned long seed)
{
    return Seeded(L"TruncNormal", scale, seed);
}

ParameterInitializer NormalInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"normal", scale, outputRank, filterRank, seed);
}

ParameterInitializer XavierInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"xavier", scale, outputRank, filterRank, seed);
}

ParameterInitializer GlorotUniformInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"glorotUniform", scale, outputRank, filterRank, seed);
}

ParameterInitializer GlorotNormalInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"glorotNormal", scale, outputRank, filterRank, seed);
}

ParameterInitializer HeUniformInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"heUniform", scale, outputRank, filterRank, seed);
}

ParameterInitializer HeNormalInitializer(double scale, int outputRank, int filterRank, unsigned long seed)
{
    return Ranked(L"heNormal", scale, outputRank, filterRank, seed);
}

ParameterInitializer BilinearInitializer(size_t kernelWidth, size_t kernelHeight)
{
    ParameterInitializer initializer;
    initializer.Add(L"initializerType", L"bilinear", L"kernelWidth", kernelWidth, L"kernelHeight", kernelHeight);
    return initializer;
}

ParameterInitializer RandomInitializerWithRank(const ParameterInitializer& initializer, int outputRank, int filterRank)
{
    ParameterInitializer ranked = initializer;
    for (const auto& [key, rank] : {std::pair(L"outputRank", outputRank), std::pair(L"filterRank", filterRank)})
    {
        if (!ranked.Contains(key))
            continue;
        int& stored = ranked[key].Value<int>();
        if (stored != SentinelValueForInferParamInitRank && stored != rank)
            lockstep::ThrowInvalidArgument("the initializer's {} is already {}, and cannot become {}",
                                           lockstep::ToUtf8(key), stored, rank);
        stored = rank;
    }
    return ranked;
}
} // namespace CNTK
