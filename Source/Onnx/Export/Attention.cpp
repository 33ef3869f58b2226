// The IR's attention, as two batched products around a softmax.
#include "Onnx/Export/Operators.h"

namespace lockstep::onnx_export
{
Value Attended(const ir::Attention& attention, const Values& operands)
{
    Builder& builder = *operands[0].builder;
    const auto heads = static_cast<int64_t>(attention.heads);
    const auto isUnpacked = [&](const Value& x) { return attention.spansSequences && IsSequence(x.layout); };

    // The items of all steps form one list, of items x heads x size.
    const auto byHead = [&](const Value& x, const Ints& order) {
        const int64_t size = x.Dim(1) / heads;
        return Transposed(
            isUnpacked(x) ? Reshaped(Unpacked(x), {Free, heads, size}) : Reshaped(x, {x.Dim(0), heads, size}), order);
    };
    const auto withoutPadding = [&](const Value& x) { return isUnpacked(x) ? WithPadding(x, 0) : x; };
    const Value queries = byHead(operands[ir::Attention::Queries] * operands[ir::Attention::Scales], {1, 0, 2});
    const Value keys = byHead(withoutPadding(operands[ir::Attention::Keys]), {1, 2, 0});
    const Value values = byHead(withoutPadding(operands[ir::Attention::Values]), {1, 0, 2});

    // The mask is added, which is much faster than selecting. It is finite, so that a query without keys gives zeros.
    Value scores = MatrixProduct(queries, keys);
    if (attention.spansSequences)
    {
        Value isSeen = Unpacked(MaskOf(builder, operands[ir::Attention::Keys].layout));
        if (attention.isCausal)
            isSeen = Both(isSeen, Unsqueezed(Indices(builder, SizesOf(queries, 1, 2)), 1) >=
                                      Indices(builder, SizesOf(keys, 2, 3)));
        scores = scores + Choose(isSeen, Number(scores, 0), Number(scores, -1e30));
    }
    const Value result = Transposed(MatrixProduct(Map("Softmax", {scores}, {{"axis", -1}}), values), {1, 0, 2});

    const Value& asked = operands[ir::Attention::Queries];
    const Ints dims{asked.Dim(0), heads * values.Dim(2)};
    return isUnpacked(asked) ? Packed(Reshaped(result, Chained({Free}, dims)), asked.layout) : Reshaped(result, dims);
}
} // namespace lockstep::onnx_export
