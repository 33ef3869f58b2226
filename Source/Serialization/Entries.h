// Reading saved dictionaries, which may be damaged or newer than this library.
#pragma once

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Dictionary.h"

namespace lockstep
{
using CNTK::Dictionary;
using CNTK::DictionaryValue;
using ValueList = std::vector<DictionaryValue>;

template <typename T>
const T& Entry(const Dictionary& saved, const std::wstring& key)
{
    if (!saved.Contains(key))
        ThrowRuntimeError("the saved state has no '{}'", ToUtf8(key));
    try
    {
        return saved[key].Value<T>();
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("the saved '{}' is damaged: {}", ToUtf8(key), error.what());
    }
}

/// Returns the saved version, or 0 if there is none. Throws if the version is above `newest`.
inline size_t VersionOf(const Dictionary& saved, size_t newest, std::wstring_view what, const wchar_t* key = L"version")
{
    const size_t version = saved.Contains(key) ? Entry<size_t>(saved, key) : 0;
    if (version > newest)
        ThrowRuntimeError("the saved {} has version {}, but this library reads only up to {}: use a newer one",
                          ToUtf8(what), version, newest);
    return version;
}

/// Like VersionOf, but also throws unless the dictionary's "type" entry is `type`.
inline size_t VersionOfType(const Dictionary& saved, size_t newest, const std::wstring& type)
{
    if (saved.GetOrElse(L"type", std::wstring()) != type)
        ThrowRuntimeError("the dictionary is not a saved {}", ToUtf8(type));
    return VersionOf(saved, newest, type);
}

/// A versioned dictionary that Lockstep adds to CNTK's format, under a key that CNTK ignores.
struct Extension
{
    const wchar_t* key;
    size_t version;

    Dictionary& AddTo(Dictionary& host) const
    {
        auto& added = (host[key] = Dictionary()).Value<Dictionary>();
        added.Add(L"version", version);
        return added;
    }

    /// Returns null if `host` lacks this extension.
    const Dictionary* FindIn(const Dictionary& host) const
    {
        if (!host.Contains(key))
            return nullptr;
        const auto& found = Entry<Dictionary>(host, key);
        VersionOf(found, version, key);
        return &found;
    }
};
} // namespace lockstep
