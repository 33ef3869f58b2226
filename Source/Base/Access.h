// A friend of those public classes that have a few private members which the library needs. Each member is used in one
// place, which wraps it in an ordinary function. Variable and Function have an implementation type instead.
#pragma once

#include <array>
#include <memory>
#include <utility>

namespace lockstep
{
struct Access
{
    template <typename T, typename... Arguments>
    static std::shared_ptr<T> Make(Arguments&&... arguments)
    {
        return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...));
    }

    template <typename DictionaryValue>
    static DictionaryValue Sharing(const auto& view)
    {
        return DictionaryValue::Sharing(view);
    }

    static auto& Origin(auto& valueOrData) { return valueOrData.m_origin; }

    static auto SparseParts(const auto& view)
    {
        return std::array{view.m_columnStarts.get(), view.m_rowIndices.get(), view.m_elements.get()};
    }

    static void* Elements(const auto& view, bool forWriting) { return view.DenseElements(view.m_dataType, forWriting); }
};
} // namespace lockstep
