// BrainScript's layers are those of Lockstep/Layers.h. Library/Layers.bs has the ones that need no code of their own.
#pragma once

#include "BrainScript/Library/Node.h"

#include <Lockstep/Layers.h>

#include <variant>

namespace lockstep::brainscript
{
/// One call of a function such as LinearLayer, in the terms of the C++ function that it becomes.
struct LayerDescription
{
    using Options =
        std::variant<cntk::Layers::LinearOptions, cntk::Layers::EmbeddingOptions, cntk::Layers::ConvolutionOptions,
                     cntk::Layers::ConvolutionTransposeOptions, cntk::Layers::PoolingOptions,
                     cntk::Layers::BatchNormalizationOptions, cntk::Layers::LayerNormalizationOptions,
                     cntk::Layers::StabilizerOptions, cntk::Layers::LSTMOptions>;

    std::string function; ///< Such as "MaxPooling".
    Dimensions size;      ///< Of the output, or its channels.
    Dimensions window;
    Options options;
    const Frame* call = nullptr;
    const Object* value = nullptr; ///< What the call returned, whose bindings name it.

    std::optional<cntk::Layers::Layer> made;
};

/// The NodeMaker of each application of a layer.
struct LayerApplication
{
    cntk::Variable operator()(Operands& operands) const;

    std::shared_ptr<LayerDescription> layer;
};
} // namespace lockstep::brainscript
