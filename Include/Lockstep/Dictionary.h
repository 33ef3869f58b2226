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

/// A value of one of the types in Type. Copying it makes a deep copy.
class CNTK_API DictionaryValue final
{
public:
    /// The types that a value can have. String is std::wstring, and Vector is std::vector<DictionaryValue>.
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

    /// Returns the enumerator's name, such as "SizeT".
    static const char* TypeName(Type type);

    /// Creates a value of type None.
    DictionaryValue() = default;

    /// These constructors copy or move the argument, whose C++ type decides the Type.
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

    /// Stores a copy of the tensor on the CPU.
    DictionaryValue(const NDArrayView& value);

    /// This is deleted because any other pointer would be converted to a bool.
    DictionaryValue(const void*) = delete;

    /// These constructors make a deep copy of `other`, or take over its content.
    DictionaryValue(const DictionaryValue& other);
    DictionaryValue(DictionaryValue&&) noexcept = default;

    /// Replaces the content and its type, by a deep copy or a move.
    DictionaryValue& operator=(const DictionaryValue& other) { return *this = DictionaryValue(other); }
    DictionaryValue& operator=(DictionaryValue&&) noexcept = default;
    ~DictionaryValue() = default;

    /// Returns a reference to the content. Throws std::runtime_error unless `T` is exactly the stored type.
    template <typename T>
    const T& Value() const;

    template <typename T>
    T& Value()
    {
        return const_cast<T&>(static_cast<const DictionaryValue&>(*this).Value<T>());
    }

    /// Returns whether the type is other than None.
    bool HasValue() const { return m_content != nullptr; }

    /// Returns the type of the content.
    Type ValueType() const;

    /// Returns whether the types and the contents are equal. Comparing two schedules throws std::logic_error.
    bool operator==(const DictionaryValue& other) const;

    /// This is the negation of operator==.
    bool operator!=(const DictionaryValue& other) const { return !(*this == other); }

    /// Writes the value to a file, as Dictionary::Save writes a dictionary.
    void Save(const std::wstring& filename) const;

    /// Reads a file that Save wrote. Throws if the file is missing or malformed.
    static DictionaryValue Load(const std::wstring& filename);

private:
    friend struct lockstep::Access;

    /// Holds `view` without copying it.
    static DictionaryValue Sharing(const NDArrayViewPtr& view);

    struct Content;
    std::shared_ptr<Content> m_content;
};

/// An unordered map from strings to DictionaryValues. Copying it makes a deep copy.
class CNTK_API Dictionary
{
public:
    using DictionaryIterator = std::unordered_map<std::wstring, DictionaryValue>::iterator;
    using ConstDictionaryIterator = std::unordered_map<std::wstring, DictionaryValue>::const_iterator;

    /// Returns the entry for `key`, first inserting one of type None if there is none.
    DictionaryValue& operator[](const std::wstring& key) { return m_entries[key]; }

    /// Returns the entry for `key`. Throws std::invalid_argument if there is none.
    const DictionaryValue& operator[](const std::wstring& key) const;

    /// Returns the entry for `key`, which must hold a `T`, or a reference to `elseVal` if there is no such entry.
    template <typename T>
    const T& GetOrElse(const std::wstring& key, const T& elseVal) const
    {
        return Contains(key) ? (*this)[key].Value<T>() : elseVal;
    }

    /// Returns whether there is an entry for `key`.
    bool Contains(const std::wstring& key) const { return m_entries.count(key) != 0; }

    /// Returns the number of entries.
    size_t Size() const { return m_entries.size(); }

    /// Returns a copy of the keys.
    std::unordered_set<std::wstring> Keys() const;

    /// Copies all entries of `other`. Throws std::invalid_argument, and adds nothing, if a key is in both dictionaries.
    void Add(const Dictionary& other);

    /// Sets one or more entries from alternating keys and values, replacing any that exist.
    void Add(const std::wstring& key, const DictionaryValue& value) { m_entries[key] = value; }

    template <typename... More>
    void Add(const std::wstring& key, const DictionaryValue& value, const More&... more)
    {
        Add(key, value);
        Add(more...);
    }

    // NOLINTBEGIN(readability-identifier-naming): the names that a range-based for needs

    /// Returns an iterator to the first (key, value) pair. As in CNTK, it is writable even for a const dictionary.
    DictionaryIterator begin() const { return m_entries.begin(); }

    /// Returns the iterator after the last pair.
    DictionaryIterator end() const { return m_entries.end(); }

    /// Returns a read-only iterator to the first (key, value) pair.
    ConstDictionaryIterator cbegin() const { return m_entries.cbegin(); }

    /// Returns the read-only iterator after the last pair.
    ConstDictionaryIterator cend() const { return m_entries.cend(); }
    // NOLINTEND(readability-identifier-naming)

    /// Returns whether both dictionaries have the same keys, with equal values.
    bool operator==(const Dictionary& other) const { return m_entries == other.m_entries; }

    /// This is the negation of operator==.
    bool operator!=(const Dictionary& other) const { return !(*this == other); }

    /// Writes the dictionary in CNTK's V2 format, creating missing folders. The file is replaced atomically.
    void Save(const std::wstring& filename) const;

    /// Reads a file in CNTK's V2 format, such as a model or a checkpoint. Throws if the file is missing or malformed.
    static Dictionary Load(const std::wstring& filename);

private:
    // Mutable because CNTK's begin() and end() are const, yet return writable iterators.
    mutable std::unordered_map<std::wstring, DictionaryValue> m_entries;
};

/// Writes the binary form that Save puts in a file.
CNTK_API std::ostream& operator<<(std::ostream& stream, const Dictionary& dictionary);
CNTK_API std::ostream& operator<<(std::ostream& stream, const DictionaryValue& value);

/// Reads the binary form that operator<< writes, consuming the rest of the stream.
CNTK_API std::istream& operator>>(std::istream& stream, Dictionary& dictionary);
CNTK_API std::istream& operator>>(std::istream& stream, DictionaryValue& value);

/// The interface of objects that can be saved as a Dictionary.
class CNTK_API IDictionarySerializable
{
public:
    /// Returns the object's state.
    virtual Dictionary Serialize() const = 0;

    /// Returns the version of the format that Serialize writes.
    virtual size_t CurrentVersion() const = 0;

protected:
    virtual ~IDictionarySerializable() = default;
};
} // namespace CNTK
