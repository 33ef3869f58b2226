#include "Lockstep/Dictionary.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <array>
#include <variant>

using namespace lockstep;

namespace CNTK
{
struct DictionaryValue::Content
{
    template <typename T>
    explicit Content(const T& content) : value(std::in_place_type<T>, content)
    {
    }

    // In the order of Type.
    std::variant<std::monostate, bool, int, size_t, float, double, std::wstring, NDShape, Axis,
                 std::vector<DictionaryValue>, Dictionary>
        value;
};

DictionaryValue::DictionaryValue(bool value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(int value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(size_t value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(float value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(double value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const std::wstring& value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const NDShape& value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const Axis& value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const std::vector<DictionaryValue>& value)
    : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const Dictionary& value) : m_content(std::make_shared<Content>(value))
{
}

DictionaryValue::DictionaryValue(const wchar_t* value) : DictionaryValue(std::wstring(value))
{
}

DictionaryValue::DictionaryValue(const DictionaryValue& other)
    : m_content(other.m_content ? std::make_shared<Content>(*other.m_content) : nullptr)
{
}

const char* DictionaryValue::TypeName(Type type)
{
    constexpr std::array names{"None",   "Bool",    "Int",  "SizeT",  "Float",     "Double",
                               "String", "NDShape", "Axis", "Vector", "Dictionary"};
    return names.at(static_cast<size_t>(type));
}

DictionaryValue::Type DictionaryValue::ValueType() const
{
    return m_content ? static_cast<Type>(m_content->value.index()) : Type::None;
}

template <typename T>
const T& DictionaryValue::Value() const
{
    if (!m_content || !std::holds_alternative<T>(m_content->value))
        ThrowRuntimeError("a DictionaryValue of type {} was read as {}", TypeName(ValueType()),
                          TypeName(DictionaryValue(T{}).ValueType()));
    return std::get<T>(m_content->value);
}

template const bool& DictionaryValue::Value() const;
template const int& DictionaryValue::Value() const;
template const size_t& DictionaryValue::Value() const;
template const float& DictionaryValue::Value() const;
template const double& DictionaryValue::Value() const;
template const std::wstring& DictionaryValue::Value() const;
template const NDShape& DictionaryValue::Value() const;
template const Axis& DictionaryValue::Value() const;
template const std::vector<DictionaryValue>& DictionaryValue::Value() const;
template const Dictionary& DictionaryValue::Value() const;

bool DictionaryValue::operator==(const DictionaryValue& other) const
{
    return ValueType() == other.ValueType() && (!m_content || m_content->value == other.m_content->value);
}

const DictionaryValue& Dictionary::operator[](const std::wstring& key) const
{
    const auto entry = m_entries.find(key);
    if (entry == m_entries.end())
        ThrowInvalidArgument("the dictionary has no key '{}'", ToUtf8(key));
    return entry->second;
}

std::unordered_set<std::wstring> Dictionary::Keys() const
{
    std::unordered_set<std::wstring> keys;
    for (const auto& [key, value] : m_entries)
        keys.insert(key);
    return keys;
}

void Dictionary::Add(const Dictionary& other)
{
    for (const auto& [key, value] : other)
        if (Contains(key))
            ThrowInvalidArgument("both dictionaries have the key '{}'", ToUtf8(key));
    m_entries.insert(other.begin(), other.end());
}
} // namespace CNTK
