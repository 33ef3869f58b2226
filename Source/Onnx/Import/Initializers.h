// Decides which of a file's initializers are weights. ONNX stores weights and other constants alike.
#pragma once

#include "Onnx/Import/Tensor.h"

#include <map>

namespace lockstep::importer
{
/// It outlives a Builder, so that the weights are read only once, however many readings of the inputs are tried.
class Initializers
{
public:
    explicit Initializers(const onnx::ModelProto& model);

    /// Returns a parameter of this name if the tensor is a weight, and otherwise its known elements.
    Tensor Import(Builder& builder, const onnx::TensorProto& stored, const std::string& name);

private:
    bool IsWeight(const CNTK::NDArrayView& view, const std::string& name) const;

    bool m_isMarked;                       ///< Whether the file says which initializers are parameters.
    std::set<std::string_view> m_weights;  ///< What a layer uses as its weights.
    std::set<std::string_view> m_defaults; ///< What an exporter may have made up, if all its elements are equal.
    std::map<std::pair<const onnx::TensorProto*, std::string>, std::optional<Variable>> m_parameters;
};
} // namespace lockstep::importer
