// How the text of a config falls into settings, and a value into items. Values stay text until they are asked for.
#pragma once

#include "BrainScript/Config/Config.h"

#include <map>

namespace lockstep::brainscript
{
struct StoredSetting
{
    std::string name;
    Position where;
    SourceText text;
    size_t repeats = 1; ///< Of an item.

    bool wasRead = false;
    bool isBeingExpanded = false;
    std::optional<SourceText> expanded;                ///< At the top level, once its variables have been replaced.
    std::shared_ptr<SettingTable> table;               ///< Once it has been opened as a block.
    std::vector<std::shared_ptr<StoredSetting>> items; ///< Once it has been split.
};

struct SettingTable
{
    std::shared_ptr<StoredSetting> Find(std::string_view settingName) const;
    std::vector<std::string> Names() const;

    std::string name;
    Position where;
    std::vector<std::shared_ptr<StoredSetting>> settings;
    std::map<std::string, size_t> indexByLowercaseName;
    std::vector<std::string> namesAskedFor;
    bool isDeferred = false;
    size_t expandedBytes = 0;
};

/// A comment begins with a # that is first on its line or follows a space. No-break spaces, which come with text
/// from web pages, become plain ones.
SourceText WithoutComments(const SourceText& text);

/// Without the spaces around it, and then without the quotes.
SourceText Bare(const SourceText& text);

inline bool OpensBlock(const SourceText& text)
{
    return text.Chars().starts_with('[') || text.Chars().starts_with('{');
}

std::shared_ptr<SettingTable> ParseSettings(const SourceText& text, std::string name, Position where);
std::vector<std::shared_ptr<StoredSetting>> ParseItems(const SourceText& text, const std::string& name);

/// Where each `$name$` begins, with the name.
std::vector<std::pair<size_t, std::string>> VariablesIn(const std::string& chars);

/// The value of a top-level setting with its variables replaced. As in CNTK, only the top level defines variables.
const SourceText& Expanded(StoredSetting& setting, SettingTable& top);
} // namespace lockstep::brainscript
