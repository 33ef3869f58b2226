// Named, typed values: the attributes of operators and the settings of initializers and readers.
#pragma once

#include "Lockstep/Axis.h"
#include "Lockstep/NDShape.h"

#include <type_traits>
#include <unordered_map>
#include <unordered_set>

namespace CNTK
{
/// A copy is a deep copy.
class CNTK_API DictionaryValue final
{
public:
    enum class Type : unsigned int
    {
        None,
        Bool,
        Int,
        SizeT,
        Float,
        Double,
        String,
        NDShape,
        Axis,
        Vector,
        Dictionary,
    };

    static const char* TypeName(Type type);

    DictionaryValue() = default;
    DictionaryValue(bool value);
    DictionaryValue(int value);
    DictionaryValue(size_t value);
    DictionaryValue(float value);
    DictionaryValue(double value);
    DictionaryValue(const wchar_t* value);
    DictionaryValue(const std::wstring& value);
    DictionaryValue(const NDShape& value);
    DictionaryValue(const Axis& value);
    DictionaryValue(const std::vector<DictionaryValue>& value);
    DictionaryValue(const Dictionary& value);

    /// Other pointers would otherwise become a bool.
    DictionaryValue(const void*) = delete;

    DictionaryValue(const DictionaryValue& other);
    DictionaryValue(DictionaryValue&&) noexcept = default;
    DictionaryValue& operator=(const DictionaryValue& other) { return *this = DictionaryValue(other); }
    DictionaryValue& operator=(DictionaryValue&&) noexcept = default;
    ~DictionaryValue() = default;

    /// These throw unless `T` is exactly the stored type.
    template <typename T>
    const T& Value() const;

    template <typename T>
    T& Value()
    {
        return const_cast<T&>(static_cast<const DictionaryValue&>(*this).Value<T>());
    }

    bool HasValue() const { return m_content != nullptr; }
    Type ValueType() const;

    bool operator==(const DictionaryValue& other) const;
    bool operator!=(const DictionaryValue& other) const { return !(*this == other); }

private:
    struct Content;
    std::shared_ptr<Content> m_content;
};

class CNTK_API Dictionary
{
public:
    using DictionaryIterator = std::unordered_map<std::wstring, DictionaryValue>::iterator;
    using ConstDictionaryIterator = std::unordered_map<std::wstring, DictionaryValue>::const_iterator;

    DictionaryValue& operator[](const std::wstring& key) { return m_entries[key]; }

    /// Throws if the key is absent.
    const DictionaryValue& operator[](const std::wstring& key) const;

    template <typename T>
    const T& GetOrElse(const std::wstring& key, const T& elseVal) const
    {
        return Contains(key) ? (*this)[key].Value<T>() : elseVal;
    }

    bool Contains(const std::wstring& key) const { return m_entries.count(key) != 0; }
    size_t Size() const { return m_entries.size(); }
    std::unordered_set<std::wstring> Keys() const;

    /// Throws if both dictionaries have a key.
    void Add(const Dictionary& other);
    void Add(const std::wstring& key, const DictionaryValue& value) { m_entries[key] = value; }

    template <typename... More>
    void Add(const std::wstring& key, const DictionaryValue& value, const More&... more)
    {
        Add(key, value);
        Add(more...);
    }

    // NOLINTBEGIN(readability-identifier-naming): the names that a range-based for needs
    DictionaryIterator begin() const { return m_entries.begin(); }
    DictionaryIterator end() const { return m_entries.end(); }
    ConstDictionaryIterator cbegin() const { return m_entries.cbegin(); }
    ConstDictionaryIterator cend() const { return m_entries.cend(); }
    // NOLINTEND(readability-identifier-naming)

    bool operator==(const Dictionary& other) const { return m_entries == other.m_entries; }
    bool operator!=(const Dictionary& other) const { return !(*this == other); }

private:
    // Mutable because CNTK's begin() and end() are const, yet return writable iterators.
    mutable std::unordered_map<std::wstring, DictionaryValue> m_entries;
};
} // namespace CNTK
