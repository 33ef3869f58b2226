#include "Distributed/Communicators/QuantizedSum.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Runtime/Execution.h"

#include <bit>

namespace lockstep
{
namespace
{
std::byte* ResidualMemory(NDArrayViewPtr& residual, const NDArrayView& value, size_t rows, size_t columns)
{
    if (!residual)
        residual = std::make_shared<NDArrayView>(0.0, value.GetDataType(), NDShape{rows, columns}, value.Device());
    return WritableBytesOf(*residual);
}
} // namespace

QuantizedSum::QuantizedSum(const Quantization& quantization) : m_settings(quantization)
{
    if (!std::has_single_bit(m_settings.bits) || m_settings.bits > 64)
        ThrowInvalidArgument("numQuantizationBits is {}, but must be 1, 2, 4, 8, 16, 32 or 64", m_settings.bits);
}

void QuantizedSum::RequireWidth(DataType element) const
{
    if (m_settings.bits > 8 * DataTypeSize(element))
        ThrowInvalidArgument("numQuantizationBits is {}, but a {} has only {}", m_settings.bits, DataTypeName(element),
                             8 * DataTypeSize(element));
}

QuantizedSum::Matrix QuantizedSum::MatrixOf(const ProcessGroup& group, const NDArrayView& value) const
{
    const NDShape& shape = value.Shape();
    const size_t rows = shape.Rank() == 0 ? 1 : shape[0];
    const size_t columns = rows == 0 ? 0 : shape.TotalSize() / rows;
    const PackedLayout whole{rows, columns,         group.Size(),           CeilDivide(columns, group.Size()),
                             0,    m_settings.bits, m_settings.splitsAtZero};
    return {whole, {whole.FirstColumn(group.Rank()), whole.FirstColumn(group.Rank() + 1)}, 0};
}

void QuantizedSum::Check(const ProcessGroup& group, const Views& values, const Views& residuals,
                         const Views& stripeResiduals) const
{
    for (size_t i = 0; i < values.size(); ++i)
    {
        const NDArrayViewPtr& value = values[i];
        if (!value || value->IsSparse() || value->Device() != values.front()->Device())
            ThrowInvalidArgument("QuantizedAggregate: value {} must be a dense view, on the same device as all", i);
        RequireWidth(value->GetDataType());
        const Matrix matrix = MatrixOf(group, *value);
        for (const auto& [given, columns] :
             {std::pair(&residuals, matrix.whole.columns), std::pair(&stripeResiduals, matrix.stripe.Size())})
        {
            if (!given->empty() && given->size() != values.size())
                ThrowInvalidArgument("QuantizedAggregate: there are {} values, but {} residues", values.size(),
                                     given->size());
            const NDArrayView* residual = given->empty() ? nullptr : (*given)[i].get();
            if (residual && (residual->Shape().TotalSize() != matrix.whole.rows * columns || residual->IsSparse() ||
                             residual->GetDataType() != value->GetDataType() || residual->Device() != value->Device()))
                ThrowInvalidArgument("QuantizedAggregate: {} is not a residue for {} columns of {}: pass those that "
                                     "the previous call returned, or none",
                                     Describe(*residual), columns, Describe(*value));
        }
    }
}

size_t QuantizedSum::Arrange(const ProcessGroup& group, const Views& values)
{
    size_t bytes = 0;
    m_matrices.clear();
    for (const NDArrayViewPtr& value : values)
    {
        Matrix& matrix = m_matrices.emplace_back(MatrixOf(group, *value));
        matrix.offset = bytes;
        const size_t columnBytes = 2 * DataTypeSize(value->GetDataType()) + matrix.whole.CodeBytes();
        bytes += RoundUp(matrix.whole.capacity * columnBytes, sizeof(double));
    }
    for (Matrix& matrix : m_matrices)
        matrix.whole.stride = bytes;
    return bytes;
}

void QuantizedSum::Run(const ProcessGroup& group, const Views& values, Views& residuals, Views& stripeResiduals,
                       const WaitContext& wait)
{
    residuals.resize(values.size());
    stripeResiduals.resize(values.size());
    const size_t block = Arrange(group, values);
    if (block == 0)
        return;
    const DeviceDescriptor device = values.front()->Device();
    const size_t bytes = block * group.Size();
    if (!m_blocks || m_blocks->Bytes() < 2 * bytes || m_blocks->Device() != device)
        m_blocks = Storage::Zeros(2 * bytes, device);
    const std::span all(m_blocks->Data(), bytes);
    const std::span arrived(m_blocks->Data() + bytes, bytes);
    const std::span own = all.subspan(group.Rank() * block, block);
    const Backend& backend = BackendFor(device);
    DeviceCollectives& collectives = group.CollectivesFor(device);

    for (size_t i = 0; i < values.size(); ++i)
        if (const auto& [whole, stripe, offset] = m_matrices[i]; whole.columns != 0)
            backend.Pack({values[i]->GetDataType(), whole, WritableBytesOf(*values[i]),
                          ResidualMemory(residuals[i], *values[i], whole.rows, whole.columns), &all[offset]});
    collectives.AllToAll(all, arrived, wait);

    for (size_t i = 0; i < values.size(); ++i)
    {
        const auto& [whole, stripe, offset] = m_matrices[i];
        if (stripe.Size() == 0)
            continue;
        PackedLayout layout = whole;
        layout.columns = stripe.Size();
        layout.stripes = 1;
        const DataType element = values[i]->GetDataType();
        std::byte* sums = WritableBytesOf(*values[i]) + stripe.begin * whole.rows * DataTypeSize(element);
        backend.Unpack(
            {element, layout, {group.Size(), group.Rank(), !m_settings.roundsOwnStripe}, &arrived[offset], sums});
        backend.Pack({element, layout, sums, ResidualMemory(stripeResiduals[i], *values[i], whole.rows, stripe.Size()),
                      &own[offset]});
    }
    collectives.AllGather(own, all, wait);

    for (size_t i = 0; i < values.size(); ++i)
        if (const auto& [whole, stripe, offset] = m_matrices[i]; whole.columns != 0)
            backend.Unpack({values[i]->GetDataType(), whole, {1, 0, 0}, &all[offset], WritableBytesOf(*values[i])});
}
} // namespace lockstep
