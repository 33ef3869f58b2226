// A text file with an image and its label on each line: a map file, or one with the images themselves in base 64.
#pragma once

#include "Readers/DataFile.h"
#include "Readers/Images/ImageStore.h"
#include "Readers/LineReader.h"

#include <functional>

namespace lockstep
{
struct ListedImage
{
    size_t line = 0;
    Range text; ///< Where the file has its path, or its base 64.
    uint32_t label = 0;
};

class ImageList
{
public:
    struct Settings
    {
        std::string path;
        bool isBase64 = false;
        std::string imageStream;
        std::string labelStream;
        size_t labels = 0;
    };

    explicit ImageList(const Settings& settings)
        : m_settings(settings), m_file(std::make_shared<InputFile>(settings.path)), m_store(settings.path)
    {
    }

    const std::shared_ptr<const InputFile>& File() const { return m_file; }

    /// The next line that is neither blank nor a comment.
    static std::optional<std::string_view> NextLine(LineReader& lines);

    /// The line that `lines` has just given. It replaces `key` if it has one. Throws a DataFault.
    ListedImage Parse(const LineReader& lines, std::string_view line, uint64_t& key) const;

    /// Gives `use` the bytes of the image file. What goes wrong there too becomes a DataFault that says where.
    void Use(const ListedImage& image, const std::function<void(std::string_view)>& use) const;

    /// Throws a DataFault if the image is missing, of another format or cut short, mostly by reading only its ends.
    void Glance(const ListedImage& image) const;

private:
    std::string Text(Range bytes) const;
    [[noreturn]] void Fail(const ListedImage& image, std::string_view cause) const;

    Settings m_settings;
    std::shared_ptr<const InputFile> m_file;
    ImageStore m_store;
};
} // namespace lockstep
