// The one friend of the public classes, so that their headers need not name the library's internals.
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

    static auto& Fields(const auto& variable) { return variable.Fields(); }
    static auto& FieldsPointer(auto& variable) { return variable.m_fields; }
    static auto& Owner(auto& variable) { return variable.m_owner; }
    static auto& Operands(auto& function) { return function.m_inputs; }
    static auto& Outputs(const auto& function) { return function.RawOutputs(); }
    static auto& Attributes(auto& function) { return function.m_attributes; }
    static auto& AnchorOf(auto& function) { return function.m_anchor; }
    static auto& LoopOf(auto& function) { return function.m_loop; }
    static auto& Uid(auto& function) { return function.m_uid; }
    static void InferOutputs(auto& function, auto& outputs) { function.InferOutputs(outputs); }
    static auto Forward(auto& function, auto&&... arguments) { return function.Forward(arguments...); }
    static void OnPlaceholdersReplaced(auto& function, auto&... maps) { function.OnPlaceholdersReplaced(maps...); }
    static auto ModuleName(const auto& function) { return function.ModuleName(); }
    static auto DeserializeMethodName(const auto& function) { return function.DeserializeMethodName(); }

    template <typename DictionaryValue>
    static DictionaryValue Sharing(const auto& view)
    {
        return DictionaryValue::Sharing(view);
    }

    static auto& Origin(auto& valueOrData) { return valueOrData.m_origin; }

    static auto& Spans(const auto& schedule) { return schedule.m_schedule; }

    static auto SparseParts(const auto& view)
    {
        return std::array{view.m_columnStarts.get(), view.m_rowIndices.get(), view.m_elements.get()};
    }

    static void* Elements(const auto& view, bool forWriting) { return view.DenseElements(view.m_dataType, forWriting); }

    static void SetDefaultShare(auto& source, size_t workerCount, size_t workerRank)
    {
        source.m_defaultWorkerCount = workerCount;
        source.m_defaultWorkerRank = workerRank;
    }
};
} // namespace lockstep
