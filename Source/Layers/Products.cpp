#include "Base/Errors.h"
#include "Layers/Weights.h"

using namespace lockstep;

namespace CNTK::Layers
{
Layer Linear(const PerAxis<size_t>& outputShape, const LinearOptions& options)
{
    RequireSizes("Linear", "the size of the output", outputShape.values);
    if (options.inputRank != 0 && options.mapRank != 0)
        ThrowInvalidArgument("Linear: give inputRank or mapRank, but not both");
    return [shape = NDShape(outputShape.values), options, weights = LayerWeights(options.name)](const Variable& x) {
        // Times repeats the last inferred axis as often as the input needs.
        const NDShape inputs(std::max<size_t>(options.inputRank, 1));
        const int mapRank = options.inputRank != 0 ? TimesNoInferredInputRank : static_cast<int>(options.mapRank);
        const Variable w =
            weights.Learned(L"W", shape.AppendShape(inputs), x, WithSeedAndRanks(options.init, options.seed));
        const FunctionPtr product = Times(w, x, shape.Rank(), mapRank);
        return options.bias ? Plus(product, weights.Learned(L"b", shape, x, options.initBias)) : product;
    };
}

Layer Dense(const PerAxis<size_t>& outputShape, const DenseOptions& options)
{
    return Sequential({Linear(outputShape, {options.bias, options.init, options.initBias, options.inputRank,
                                            options.mapRank, options.seed, options.name}),
                       options.activation});
}

Layer Embedding(size_t size, const EmbeddingOptions& options)
{
    RequireSizes("Embedding", "the size", {size});
    return [size, options, weights = LayerWeights(options.name)](const Variable& x) {
        const NDShape shape{size, NDShape::InferredDimension};
        return Times(weights.Learned(L"E", shape, x, WithSeedAndRanks(options.init, options.seed)), x);
    };
}
} // namespace CNTK::Layers
