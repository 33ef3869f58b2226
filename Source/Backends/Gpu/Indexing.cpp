// Kernels that pick elements by index. Sizes are passed as arguments, so a few kernels serve every shape.
#include "Backends/Gpu/Sorter.h"

namespace lockstep::gpu
{
namespace
{
Pass Zeroing(const Target& target)
{
    return {target, target.instruction.outputs[0].element, 1, 0,
            "inline void Element(const Arguments& a, Index i) { a.At(0)[i] = 0; }"};
}

constexpr const char* CopyPiece = R"(
inline void Element(const Arguments& a, Index i)
{
    const Index width = a.numbers[1], count = a.numbers[2];
    const Index within = i % width, place = i / width % count, block = i / width / count;
    a.At(1)[block * a.numbers[5] + place * a.numbers[6] + within] = a.At(0)[block * a.numbers[3] + place * a.numbers[4] + within];
}
)";

// Returns the entry that a pick names, or -1. Entries are numbered consecutively through all lists and rows of the
// table. Pointer 1 holds the indices. Numbers 1 to 3 are the picks per list, the table's lists and the entries per
// list.
const std::string EntryOf = R"(
inline long long EntryOf(const Arguments& a, Index pick)
{
    const double index = a.At<double>(1)[pick];
    const bool exists = index >= 0 && index < double(a.numbers[3]);
    return exists ? static_cast<long long>(pick / a.numbers[1] % a.numbers[2] * a.numbers[3] + Index(index)) : -1;
}
)";

constexpr const char* GatherEntries = R"(
inline void Element(const Arguments& a, Index i)
{
    const Index width = a.numbers[4];
    const long long entry = EntryOf(a, i / width);
    a.At(2)[i] = entry < 0 ? T(0) : a.At(0)[entry * width + i % width];
}
)";

constexpr const char* ListEntries = R"(
inline void Element(const Arguments& a, Index i) { a.At<Item>(0)[i] = {double(EntryOf(a, i)), i}; }
)";

// The picks are sorted by entry. The first pick of each entry sums all of them, so no atomics are needed.
constexpr const char* AddUpPicks = R"(
inline void Element(const Arguments& a, Index i)
{
    const Index width = a.numbers[1], picks = a.numbers[2], first = i / width, within = i % width;
    const Item* items = a.At<Item>(0);
    const double entry = items[first].key;
    if (entry < 0 || (first > 0 && items[first - 1].key == entry))
        return;
    T sum = 0;
    for (Index next = first; next < picks && items[next].key == entry; ++next)
        sum += a.At(1)[items[next].place * width + within];
    a.At(2)[Index(entry) * width + within] = sum;
}
)";

constexpr const char* ListValues = R"(
inline void Element(const Arguments& a, Index i)
{
    const double value = a.At(1)[i];
    a.At<Item>(0)[i] = {value == value ? value : MinusInfinity(), i % a.numbers[1]};
}
)";

constexpr const char* TakeFirst = R"(
inline void Element(const Arguments& a, Index i)
{
    a.At(1)[i] = T(a.At<Item>(0)[i / a.numbers[2] * a.numbers[1] + i % a.numbers[2]].place);
}
)";
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Splice& splice, const Target& target)
{
    const ir::Type& type = target.instruction.outputs[0];
    return KernelFrom([&splice, &type, &inputs = target.instruction.inputs, zero = Zeroing(target),
                       copy = Pass(target, type.element, 2, 6, CopyPiece)](const KernelCall& call) {
        const size_t width = ir::Product(std::span(type.dims).subspan(splice.axis + 1));
        const size_t blockSize = type.dims[splice.axis] * width;
        if (splice.LeavesGaps(type.dims))
            zero(type.Size(call.rows), {call.outputs[0]}, {});
        for (size_t operand = 0; operand < inputs.size(); ++operand)
        {
            const auto& [count, from, to] = splice.pieces[operand];
            const auto at = [&](void* memory, size_t place) -> void* {
                return static_cast<std::byte*>(memory) + place * width * DataTypeSize(type.element);
            };
            // A negative step wraps around as an unsigned number, both here and in the kernel, and so gives the right
            // offset.
            copy(type.Size(call.rows) / blockSize * count * width,
                 {at(call.inputs[operand], from.first), at(call.outputs[0], to.first)},
                 {width, count, inputs[operand].dims[splice.axis] * width, static_cast<size_t>(from.step) * width,
                  blockSize, static_cast<size_t>(to.step) * width});
        }
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::Gather& /*gather*/, const Target& target)
{
    const ir::Type& table = target.instruction.inputs[0];
    return KernelFrom([&table, &picked = target.instruction.outputs[0],
                       gather = Pass(target, table.element, 3, 4, EntryOf + GatherEntries)](const KernelCall& call) {
        gather(picked.Size(call.rows), {call.inputs[0], call.inputs[1], call.outputs[0]},
               {picked.dims[1], table.Rows(call.rows) * table.dims[0], table.dims[1], table.dims[2]});
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::ScatterAdd& /*scatter*/, const Target& target)
{
    const ir::Type& table = target.instruction.outputs[0];
    return KernelFrom([&table, &indices = target.instruction.inputs[1], zero = Zeroing(target), sorter = Sorter(target),
                       list = Pass(target, DataType::Double, 2, 3, Item + EntryOf + ListEntries),
                       addUp = Pass(target, table.element, 3, 2, Item + AddUpPicks)](const KernelCall& call) {
        const size_t picks = indices.Size(call.rows);
        const size_t lists = table.Rows(call.rows) * table.dims[0];

        // If each list of picks has its own list in the table, the lists can be sorted separately.
        const size_t length = table.layout == indices.layout ? indices.dims[1] : picks;
        void* sorted = sorter.Sort(call, picks, length, [&](void* items) {
            list(picks, {items, call.inputs[1]}, {indices.dims[1], lists, table.dims[1]});
        });
        zero(table.Size(call.rows), {call.outputs[0]}, {});
        addUp(picks * table.dims[2], {sorted, call.inputs[0], call.outputs[0]}, {table.dims[2], picks});
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::TopK& /*top*/, const Target& target)
{
    const ir::Type& source = target.instruction.inputs[0];
    return KernelFrom([&source, &result = target.instruction.outputs[0], sorter = Sorter(target),
                       list = Pass(target, source.element, 2, 1, Item + ListValues),
                       take = Pass(target, DataType::Double, 2, 2, Item + TakeFirst)](const KernelCall& call) {
        const size_t count = source.Size(call.rows);
        const size_t length = source.dims.back();
        void* sorted =
            sorter.Sort(call, count, length, [&](void* items) { list(count, {items, call.inputs[0]}, {length}); });
        take(result.Size(call.rows), {sorted, call.outputs[0]}, {length, result.dims.back()});
    });
}
} // namespace lockstep::gpu
