// CNTK's config language: settings in nested blocks. Names ignore case, and one that a block lacks is looked up in the
// blocks around it. Each setting remembers whether it was read.
#pragma once

#include "BrainScript/Text/Error.h"

#include <optional>

namespace lockstep::brainscript
{
constexpr size_t MostListItems = 1'000'000;
constexpr size_t MostConfigBytes = size_t{16} << 20;
constexpr size_t MostConfigNesting = 200; ///< Of includes, and of variables.

class Block;
struct SettingTable;
struct StoredSetting;

/// A value with its variables replaced, or one item of a list. What does not fit throws an Error at its place.
class Setting
{
public:
    const std::string& Name() const { return m_name; }
    const Position& Where() const { return m_where; }

    /// Without the quotes around it.
    const SourceText& Source() const { return m_text; }
    const std::string& Text() const { return m_text.Chars(); }
    std::filesystem::path Path() const { return PortablePath(Text()); }

    bool Flag() const;
    double Number() const;
    int Integer() const;
    size_t Count(size_t least = 0) const;

    /// The index of the value among `choices`, ignoring case.
    size_t Choice(const std::vector<std::string>& choices) const;

    /// The items of `a:b*3:c`, with the repeats written out.
    std::vector<Setting> Items() const;

    bool IsBlock() const;
    Block AsBlock() const;

    /// Throws "`name` `complaint`".
    [[noreturn]] void Refuse(std::string_view complaint) const;

private:
    friend class Block;

    Setting(std::shared_ptr<StoredSetting> stored, std::shared_ptr<const Block> scope);
    [[noreturn]] void RefuseValue(std::string_view expected) const;

    std::shared_ptr<StoredSetting> m_stored;
    std::shared_ptr<const Block> m_scope; // The block that asked for it.
    std::string m_name;
    Position m_where;
    SourceText m_text;
};

class Block
{
public:
    /// The top level of a config. Its `include=` lines must have been replaced.
    explicit Block(const SourceText& text);

    const std::string& Name() const;
    const Position& Where() const;

    /// Nothing if no block has it, or its value is `default`.
    std::optional<Setting> Find(const std::string& name) const;
    std::optional<Setting> FindOwn(const std::string& name) const;

    /// Nothing unless the value is a block.
    std::optional<Block> FindBlock(const std::string& name) const;

    /// Throws if it is missing.
    Setting Get(const std::string& name) const;

    /// For a name that is needed but missing: throws if a setting that nobody has read is spelt nearly so.
    void RefuseSlipFor(const std::string& name) const;

    bool Flag(const std::string& name, bool otherwise) const;
    double Number(const std::string& name, double otherwise) const;
    size_t Count(const std::string& name, size_t otherwise, size_t least = 0) const;
    std::string Text(const std::string& name, const std::string& otherwise = "") const;

    /// Those of this block alone, in the order of the text. They do not count as read.
    std::vector<std::string> Names() const;
    std::vector<std::string> NamesOfBlocks() const;

    /// For settings that have no effect here, and so deserve no warning.
    void Ignore(std::initializer_list<const char*> names) const;

    /// The same block, which is read later, and so is left out of the warnings of the blocks around it.
    Block Deferred() const;

    /// A warning for each setting that nobody has read, in this block and in those below it that were opened.
    std::vector<std::string> Warnings() const;

private:
    friend class Setting;

    Block(std::shared_ptr<SettingTable> table, std::shared_ptr<const Block> outer);
    std::optional<Setting> Look(const std::string& name, bool inherits) const;

    std::shared_ptr<SettingTable> m_table;
    std::shared_ptr<const Block> m_outer;
};

/// What the arguments of `cntk` say, with every `configFile=` and `include=` replaced by its file.
struct ConfigText
{
    SourceText text;
    std::vector<std::filesystem::path> folders; ///< Those of the config files.
};

/// `currentDirectory=` takes effect where it stands.
ConfigText ReadConfig(const std::vector<std::string>& arguments);
} // namespace lockstep::brainscript
