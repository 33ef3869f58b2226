#include "Onnx/Import/Initializers.h"

#include "Onnx/Onnx.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace lockstep::importer
{
namespace
{
bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::ranges::count(names, name) != 0;
}

bool IsLayer(std::string_view op)
{
    return IsAmong(op, {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"}) || op.ends_with("Normalization");
}

struct Spread
{
    bool isUniform = true;
    bool isBinary = true;
    bool hasHuge = false; // Only a mask of attention has such numbers.
};

template <typename Element>
Spread SpreadOf(const CNTK::NDArrayView& view)
{
    // The first and the last rows of a mask tell, and a large tensor is not worth a whole pass.
    constexpr size_t enough = 4096;
    const std::span all(view.DataBuffer<Element>(), view.Shape().TotalSize());
    const size_t count = std::min(all.size(), enough);
    Spread spread;
    for (const std::span<const Element> part : {all.first(count), all.last(count)})
        for (const Element element : part)
        {
            spread.isUniform = spread.isUniform && element == all[0];
            spread.isBinary = spread.isBinary && (element == 0 || element == 1);
            spread.hasHuge = spread.hasHuge || std::abs(element) >= 1e4F;
        }
    return spread;
}
} // namespace

Initializers::Initializers(const onnx::ModelProto& model) : m_isMarked(model.producer_name() == "Lockstep")
{
    std::set<std::string_view> products;
    for (const onnx::NodeProto& node : model.graph().node())
    {
        const std::string& op = node.op_type();
        const auto isProduct = [&](const std::string& name) { return products.contains(name); };
        const bool addsBias = op == "Add" && node.input_size() == 2 && std::ranges::any_of(node.input(), isProduct);
        const bool isRecurrent = IsAmong(op, {"GRU", "LSTM", "RNN"});
        for (int i = 0; i < node.input_size(); ++i)
        {
            // PyTorch's dynamo exporter gives this prefix to what it has computed itself.
            const std::string& name = node.input(i);
            if (isRecurrent ? i == 5 || i == 6 : op == "InstanceNormalization" && name.starts_with("val_"))
                m_defaults.insert(name);
            else if (isRecurrent || IsLayer(op) || addsBias)
                m_weights.insert(name);
        }
        if (IsAmong(op, {"Conv", "MatMul"}) && node.output_size() != 0)
            products.insert(node.output(0));
    }
}

bool Initializers::IsWeight(const CNTK::NDArrayView& view, const std::string& name) const
{
    const Spread spread = view.GetDataType() == CNTK::DataType::Float ? SpreadOf<float>(view) : SpreadOf<double>(view);
    if (name.find("weight") != std::string::npos)
        return true;
    // GPT-2 calls its causal mask a bias.
    if (spread.hasHuge || (spread.isBinary && !spread.isUniform && !m_weights.contains(name)))
        return false;
    if (name.find("bias") != std::string::npos)
        return true;
    if ((spread.isUniform && m_defaults.contains(name)) || name.starts_with("Constant"))
        return false;
    return view.Shape().TotalSize() > 1 || (view.Shape().Rank() != 0 && m_weights.contains(name));
}

Tensor Initializers::Import(Builder& builder, const onnx::TensorProto& stored, const std::string& name)
{
    const Dims dims = DimsOf(stored);
    if (!IsFloating(stored.data_type()) || Count(dims) == 0 || (m_isMarked && stored.doc_string() != ParameterMark))
        return builder.FromStored(stored, name);
    const std::pair key(&stored, name);
    if (!m_parameters.contains(key))
    {
        const CNTK::NDArrayViewPtr view = builder.GetStorage().Read(stored, builder.Type());
        m_parameters[key] = m_isMarked || IsWeight(*view, name)
                                ? std::optional<Variable>(CNTK::Parameter(builder.OnDevice(view), NameOf(name)))
                                : std::nullopt;
    }
    const std::optional<Variable> parameter = m_parameters.at(key);
    if (!parameter)
        return builder.FromStored(stored, name);
    return {&builder, stored.data_type(), dims, *parameter, nullptr, &stored};
}
} // namespace lockstep::importer
