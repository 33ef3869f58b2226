// BrainScript's layers call those of Lockstep/Layers.h. Library/Layers.bs has the layers that need no C++ code.
#pragma once

#include "BrainScript/Library/Node.h"

#include <Lockstep/Layers.h>

#include <variant>

namespace lockstep::brainscript
{
/// One call of a function such as LinearLayer, as the arguments of the C++ function that implements it.
struct LayerDescription
{
    using Options =
        std::variant<cntk::Layers::LinearOptions, cntk::Layers::EmbeddingOptions, cntk::Layers::ConvolutionOptions,
                     cntk::Layers::ConvolutionTransposeOptions, cntk::Layers::PoolingOptions,
                     cntk::Layers::BatchNormalizationOptions, cntk::Layers::LayerNormalizationOptions,
                     cntk::Layers::StabilizerOptions, cntk::Layers::LSTMOptions>;

    std::string function; ///< The name of the C++ function, such as "MaxPooling".
    Dimensions size;      ///< The output's shape or, for a convolution, its number of channels.
    Dimensions window;
    Options options;
    const Frame* call = nullptr;
    const Object* value = nullptr; ///< The value that the call returned. Its bindings give the layer's names.

    std::optional<cntk::Layers::Layer> made;
};

/// The NodeMaker of each application of a layer.
struct LayerApplication
{
    cntk::Variable operator()(Operands& operands) const;

    std::shared_ptr<LayerDescription> layer;
};
} // namespace lockstep::brainscript
