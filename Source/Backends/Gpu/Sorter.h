// A stable merge sort on the GPU. It sorts lists of items by descending key.
#pragma once

#include "Backends/Gpu/Kernels.h"

namespace lockstep::gpu
{
inline const std::string Item = "struct Item { double key; Index place; };";
constexpr size_t ItemBytes = sizeof(double) + sizeof(uint64_t);

// Merges adjacent sorted runs of each list. Each item finds its new position by a binary search of the other run.
constexpr const char* MergeRuns = R"(
inline void Element(const Arguments& a, Index i)
{
    const Index length = a.numbers[1], run = a.numbers[2], own = i % length;
    const Item* list = a.At<Item>(0) + (i - own);
    const Item item = list[own];
    const Index other = (own / run ^ 1) * run;
    Index low = other, high = other + run < length ? other + run : length;
    while (low < high)
    {
        const Index middle = (low + high) / 2;
        if (list[middle].key > item.key || (list[middle].key == item.key && other < own))
            low = middle + 1;
        else
            high = middle;
    }
    a.At<Item>(1)[i - own + own / (2 * run) * (2 * run) + own % run + (low - other)] = item;
}
)";

class Sorter
{
public:
    explicit Sorter(const Target& target) : m_merge(target, DataType::Double, 2, 2, Item + MergeRuns) {}

    /// Sorts `count` items, in separate lists of `length` items each. `fill` is called with the memory in which to put
    /// the items. Returns the address of the sorted items.
    void* Sort(const KernelCall& call, size_t count, size_t length, const auto& fill) const
    {
        std::byte* items = call.workspace->Reserve(2 * count * ItemBytes);
        std::byte* spare = items + count * ItemBytes;
        fill(items);
        for (size_t run = 1; run < length; run *= 2, std::swap(items, spare))
            m_merge(count, {items, spare}, {length, run});
        return items;
    }

private:
    Pass m_merge;
};
} // namespace lockstep::gpu
