// CNTK's config language, which consists of settings in nested blocks. Names ignore case, and a name that a block lacks
// is looked up in the enclosing blocks. Each setting records whether it was read, so that unused ones can be reported.
#pragma once

#include "BrainScript/Text/Error.h"
#include "BrainScript/Text/Source.h"

#include <optional>

namespace lockstep::brainscript
{
constexpr size_t MostListItems = 1'000'000;
constexpr size_t MostConfigBytes = size_t{16} << 20;
constexpr size_t MostConfigNesting = 200; ///< The limit for nested includes, and for nested variables.

class Block;
struct SettingTable;
struct StoredSetting;

/// The value of a setting, or one item of a list, with its variables replaced. A function that converts the value
/// throws an Error at the value's location if the text does not fit.
class Setting
{
public:
    const std::string& Name() const { return m_name; }
    const Position& Where() const { return m_where; }

    /// The text of the value, without any quotes around it.
    const SourceText& Source() const { return m_text; }
    const std::string& Text() const { return m_text.Chars(); }
    std::filesystem::path Path() const { return PortablePath(Text()); }

    bool Flag() const;
    double Number() const;
    int Integer() const;
    size_t Count(size_t least = 0) const;

    /// Returns the index of the value in `choices`, ignoring case.
    size_t Choice(const std::vector<std::string>& choices) const;

    /// Splits a list such as `a:b*3:c` into its items, with repeats expanded.
    std::vector<Setting> Items() const;

    bool IsBlock() const;
    Block AsBlock() const;

    /// Throws an Error whose message is the setting's name followed by `complaint`.
    [[noreturn]] void Refuse(std::string_view complaint) const;

private:
    friend class Block;

    Setting(std::shared_ptr<StoredSetting> stored, std::shared_ptr<const Block> scope);
    [[noreturn]] void RefuseValue(std::string_view expected) const;

    std::shared_ptr<StoredSetting> m_stored;
    std::shared_ptr<const Block> m_scope; // The block in which the lookup started.
    std::string m_name;
    Position m_where;
    SourceText m_text;
};

class Block
{
public:
    /// Parses the top level of a config, whose `include=` lines must already have been replaced (see ReadConfig).
    explicit Block(const SourceText& text);

    const std::string& Name() const;
    const Position& Where() const;

    /// Looks a setting up in this block and then in the enclosing blocks, and marks it as read. Returns nothing if no
    /// block has it, or if its value is `default`.
    std::optional<Setting> Find(const std::string& name) const;

    /// Like Find, but does not look in the enclosing blocks.
    std::optional<Setting> FindOwn(const std::string& name) const;

    /// Like Find, but returns nothing unless the value is a block.
    std::optional<Block> FindBlock(const std::string& name) const;

    /// Like Find, but throws if the setting is missing.
    Setting Get(const std::string& name) const;

    /// Call this when a required setting is missing. It throws if an unread setting looks like a typo of `name`.
    void ThrowIfMisspelled(const std::string& name) const;

    bool Flag(const std::string& name, bool otherwise) const;
    double Number(const std::string& name, double otherwise) const;
    size_t Count(const std::string& name, size_t otherwise, size_t least = 0) const;
    std::string Text(const std::string& name, const std::string& otherwise = "") const;

    /// The names in this block alone, in the order in which they are written. Listing them does not mark them as read.
    std::vector<std::string> Names() const;
    std::vector<std::string> NamesOfBlocks() const;

    /// Marks settings as read, so that those that have no effect here cause no warning.
    void Ignore(std::initializer_list<const char*> names) const;

    /// Returns this block, and marks it as one that is read later. The enclosing blocks then leave it out of their
    /// warnings.
    Block Deferred() const;

    /// Returns a warning for each unread setting in this block, and in the nested blocks that were opened.
    std::vector<std::string> Warnings() const;

private:
    friend class Setting;

    Block(std::shared_ptr<SettingTable> table, std::shared_ptr<const Block> outer);
    std::optional<Setting> Look(const std::string& name, bool inherits) const;

    std::shared_ptr<SettingTable> m_table;
    std::shared_ptr<const Block> m_outer;
};

/// The config that the arguments of `cntk` describe, with every `configFile=` and `include=` replaced by its file.
struct ConfigText
{
    SourceText text;
    std::vector<std::filesystem::path> folders; ///< The folders of the config files.
};

/// Assembles the config from the arguments, in order. A `currentDirectory=` argument changes the working folder at
/// once, so it affects only the arguments after it.
ConfigText ReadConfig(const std::vector<std::string>& arguments);
} // namespace lockstep::brainscript
