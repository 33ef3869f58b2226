// Named, typed values: attributes, settings, and what models and checkpoints are saved as.
#pragma once

#include "Lockstep/Axis.h"
#include "Lockstep/NDShape.h"

#include <iosfwd>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>

namespace CNTK
{
template <typename T>
class TrainingParameterSchedule;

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
        NDArrayView,
        TrainingParameterSchedule,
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
    DictionaryValue(std::vector<DictionaryValue>&& value);
    DictionaryValue(const Dictionary& value);
    DictionaryValue(Dictionary&& value);
    DictionaryValue(const TrainingParameterSchedule<double>& value);

    /// Keeps a copy on the CPU.
    DictionaryValue(const NDArrayView& value);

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

    void Save(const std::wstring& filename) const;
    static DictionaryValue Load(const std::wstring& filename);

private:
    friend struct lockstep::Access;

    /// Without a copy.
    static DictionaryValue Sharing(const NDArrayViewPtr& view);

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

    /// In CNTK's V2 format. Save makes missing folders, and replaces the file in one step.
    void Save(const std::wstring& filename) const;
    static Dictionary Load(const std::wstring& filename);

private:
    // Mutable because CNTK's begin() and end() are const, yet return writable iterators.
    mutable std::unordered_map<std::wstring, DictionaryValue> m_entries;
};

/// The same format as in a file. Reading takes the rest of the stream.
CNTK_API std::ostream& operator<<(std::ostream& stream, const Dictionary& dictionary);
CNTK_API std::ostream& operator<<(std::ostream& stream, const DictionaryValue& value);
CNTK_API std::istream& operator>>(std::istream& stream, Dictionary& dictionary);
CNTK_API std::istream& operator>>(std::istream& stream, DictionaryValue& value);

class CNTK_API IDictionarySerializable
{
public:
    virtual Dictionary Serialize() const = 0;
    virtual size_t CurrentVersion() const = 0;

protected:
    virtual ~IDictionarySerializable() = default;
};
} // namespace CNTK
