#include "Backends/Cpu/Quantization.h"

#include "Backends/Cpu/Parallel.h"

namespace lockstep::cpu
{
namespace
{
void ForEachColumn(const PackedLayout& layout, const auto& body)
{
    ParallelFor(TaskCount(layout.rows * layout.columns), layout.columns, 1, [&](size_t /*task*/, Range columns) {
        for (size_t column = columns.begin; column < columns.end; ++column)
            body(column);
    });
}
} // namespace

void Pack(const PackCall& call)
{
    const PackedLayout& layout = call.layout;
    WithElementType(call.element, [&]<typename T> {
        ForEachColumn(layout, [&](size_t column) {
            const T* values = static_cast<const T*>(call.values) + column * layout.rows;
            T* residues = static_cast<T*>(call.residues) + column * layout.rows;
            const PackedColumn<T> packed(layout, call.packed, column);
            FindBounds(layout, values, residues, 0, 1, [](T sum) { return sum; }, packed.bounds);
            PackGroups(layout, values, residues, packed, 0, layout.Groups());
        });
    });
}

void Unpack(const UnpackCall& call)
{
    WithElementType(call.element, [&]<typename T> {
        ForEachColumn(call.layout, [&](size_t column) {
            SumPackedRows(call.layout, call.terms, call.packed, column, static_cast<T*>(call.sums), 0,
                          call.layout.rows);
        });
    });
}
} // namespace lockstep::cpu
