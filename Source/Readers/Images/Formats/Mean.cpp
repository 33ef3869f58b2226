// The ReaderMean transform, which subtracts a mean image.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/DataFile.h"
#include "Readers/Images/Transforms.h"
#include "Readers/InputFile.h"
#include "Readers/Quoted.h"

#include <fast_float/fast_float.h>
#include <pugixml.hpp>

#include <cmath>

namespace lockstep
{
namespace
{
// Reads a mean image from the XML in which OpenCV stores a matrix.
class MeanFile
{
public:
    explicit MeanFile(const std::string& path) : m_file(path)
    {
        constexpr size_t mostBytes = size_t{256} << 20;
        if (m_file.Size() > mostBytes)
            ThrowRuntimeError("{}: the mean file is larger than the limit of {} MiB", path, mostBytes >> 20);
        m_text.resize(m_file.Size());
        m_file.Read(0, m_text);
        // Line ends are not normalized, so that the parser's offsets match the file's.
        const pugi::xml_parse_result result = m_document.load_buffer(m_text.data(), m_text.size(), pugi::parse_cdata);
        if (!result)
            Fail(result.offset, fmt::format("the mean file is not XML as OpenCV writes it: {}{}", result.description(),
                                            m_text.find("</opencv_storage>") == std::string::npos
                                                ? "; it lacks </opencv_storage>, so it may be cut short"
                                                : ""));
    }

    Bitmap<float> Read() const
    {
        const pugi::xml_node root = Child(m_document, "opencv_storage");
        Bitmap<float> mean;
        mean.size = {Count(root, "Col"), Count(root, "Row")};
        mean.channels = Count(root, "Channel");
        const pugi::xml_node data = Child(Child(root, "MeanImg"), "data");
        mean.levels = Numbers(data);
        if (mean.levels.size() != mean.size.width * mean.size.height * mean.channels)
            Fail(data.offset_debug(), fmt::format("the mean has {} values, expected {} x {} x {}", mean.levels.size(),
                                                  mean.size.width, mean.size.height, mean.channels));
        return mean;
    }

private:
    [[noreturn]] void Fail(ptrdiff_t offset, std::string_view cause) const
    {
        const std::string_view before = std::string_view(m_text).substr(0, static_cast<size_t>(std::max(offset, 0L)));
        ThrowRuntimeError("{}:{}: {}", m_file.Path(), 1 + std::ranges::count(before, '\n'), cause);
    }

    pugi::xml_node Child(pugi::xml_node parent, const char* name) const
    {
        const pugi::xml_node child = parent.child(name);
        if (!child)
            Fail(parent.offset_debug(), fmt::format("the mean file lacks <{}>", name));
        return child;
    }

    std::vector<float> Numbers(pugi::xml_node element) const
    {
        constexpr std::string_view blanks = " \t\r\n";
        std::vector<float> numbers;
        for (const pugi::xml_node piece : element.children()) // Comments cut the text into pieces.
        {
            const std::string_view text = piece.value();
            for (size_t at = text.find_first_not_of(blanks); at != std::string_view::npos;)
            {
                const std::string_view word = text.substr(at, text.find_first_of(blanks, at) - at);
                float number = NAN;
                const char* end =
                    fast_float::from_chars(word.begin() + (word[0] == '+' ? 1 : 0), word.end(), number).ptr;
                if (end != word.end() || !std::isfinite(number))
                    Fail(piece.offset_debug() + static_cast<ptrdiff_t>(at),
                         fmt::format("<{}> has {}, which is not a finite number", element.name(), Quoted(word)));
                numbers.push_back(number);
                at = text.find_first_not_of(blanks, at + word.size());
            }
        }
        return numbers;
    }

    size_t Count(pugi::xml_node root, const char* name) const
    {
        constexpr int most = 1 << 20;
        const pugi::xml_node element = Child(root, name);
        const std::vector<float> numbers = Numbers(element);
        if (numbers.size() != 1 || numbers[0] < 1 || numbers[0] > most || numbers[0] != std::floor(numbers[0]))
            Fail(element.offset_debug(), fmt::format("<{}> must be a whole number from 1 to {}", name, most));
        return static_cast<size_t>(numbers[0]);
    }

    InputFile m_file;
    std::string m_text;
    pugi::xml_document m_document;
};
} // namespace

ImageStep MeanStep(const CNTK::Dictionary& settings)
{
    const std::string path = ToUtf8(settings[L"meanFile"].Value<std::wstring>());
    if (path.empty())
        return [](Image& /*image*/, size_t /*view*/, AugmentationRng& /*rng*/) {};
    return [path, mean = MeanFile(path).Read()](Image& image, size_t /*view*/, AugmentationRng& /*rng*/) {
        const CNTK::NDShape shape = ShapeOfImage(image);
        if (Extent{shape[0], shape[1]} != mean.size)
            ThrowInvalidArgument(
                "{}: the mean is {} x {}, but an image is {} x {} when the mean is subtracted: crop or "
                "scale the images to the mean's size before that, or compute a mean of their size",
                path, mean.size.width, mean.size.height, shape[0], shape[1]);
        if (shape[2] != mean.channels)
            ThrowInvalidArgument("{}: the mean has {} channels, but the images have {}", path, mean.channels, shape[2]);
        std::vector<float>& levels = InFloats(image).levels;
        std::ranges::transform(levels, mean.levels, levels.begin(), std::minus<>());
    };
}
} // namespace lockstep
