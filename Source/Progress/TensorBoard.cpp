// An event file is a series of records: a length, its checksum, an event, and its checksum.
#include "Lockstep/TensorBoard.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Progress/EventGraph.h"
#include "Readers/Images/Encoding.h"
#include "Tensor/Elements.h"

#include <boost/crc.hpp>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>

using namespace lockstep;

namespace CNTK::Internal
{
namespace
{
static_assert(std::endian::native == std::endian::little);

std::string BytesOfNumber(auto number)
{
    return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string WithChecksum(const std::string& bytes)
{
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
    crc32c.process_bytes(bytes.data(), bytes.size());
    constexpr uint32_t mask = 0xA282EAD8;
    return bytes + BytesOfNumber(std::rotr(static_cast<uint32_t>(crc32c.checksum()), 15) + mask);
}

tensorboard::Event EventAt(uint64_t step)
{
    tensorboard::Event event;
    event.set_wall_time(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
    event.set_step(static_cast<int64_t>(step));
    return event;
}

// `planes` holds one channel after another.
Bitmap<uint8_t> BitmapOfPlanes(const std::vector<double>& planes, const NDShape& shape)
{
    Bitmap<uint8_t> bitmap({shape[0], shape[1]}, shape[2]);
    const size_t area = shape[0] * shape[1];
    for (size_t i = 0; i < planes.size(); ++i)
        bitmap.levels[i % area * bitmap.channels + i / area] =
            planes[i] > 0 ? static_cast<uint8_t>(std::lround(std::min(planes[i], 255.0))) : 0;
    return bitmap;
}
} // namespace

class TensorBoardFileWriter::File
{
public:
    // The process and the serial number keep apart the writers that start in the same second.
    explicit File(const std::filesystem::path& folder)
    {
        static std::atomic<size_t> serial = 0;
        m_path = folder /
                 fmt::format("events.out.tfevents.{:010}.{}.{}.{}", std::time(nullptr), HostName(), getpid(), serial++);
        std::error_code ignored; // If this fails, opening the file reports the error.
        std::filesystem::create_directories(folder, ignored);
        m_stream.reset(std::fopen(m_path.c_str(), "wbe"));
        RequireGood();
    }

    void Write(const std::string& event)
    {
        for (const std::string& part : {WithChecksum(BytesOfNumber(uint64_t{event.size()})), WithChecksum(event)})
            std::fwrite(part.data(), 1, part.size(), m_stream.get());
        RequireGood();
    }

    bool Flush() { return std::fflush(m_stream.get()) == 0 && std::ferror(m_stream.get()) == 0; }

private:
    void RequireGood() const
    {
        if (!m_stream || std::ferror(m_stream.get()) != 0)
            ThrowRuntimeError("cannot write {}: {}", m_path.string(), std::strerror(errno));
    }

    std::filesystem::path m_path;

    // Unlike a C++ stream, this is flushed when a pre-empted session ends the process without running destructors.
    std::unique_ptr<FILE, int (*)(FILE*)> m_stream{nullptr, std::fclose};
};

TensorBoardFileWriter::TensorBoardFileWriter(const std::wstring& dir, const FunctionPtr& modelToVisualize)
    : m_model(modelToVisualize), m_dir(dir)
{
}

TensorBoardFileWriter::~TensorBoardFileWriter() = default;

void TensorBoardFileWriter::WriteEvent(const std::string& event)
{
    // After a failed write the file is given up, because TensorBoard stops reading at a broken record.
    std::unique_ptr<File> file = std::move(m_file);
    if (!file)
    {
        file = std::make_unique<File>(OutputPathOf(m_dir.empty() ? L"." : m_dir));
        tensorboard::Event opening = EventAt(0);
        opening.set_file_version("brain.Event:2");
        file->Write(opening.SerializeAsString());
        if (m_model)
        {
            *opening.mutable_graph() = EventGraphOf(m_model);
            file->Write(opening.SerializeAsString());
        }
        file->Flush();
    }
    file->Write(event);
    m_file = std::move(file);
}

void TensorBoardFileWriter::WriteValue(const std::wstring& name, float value, uint64_t step)
{
    tensorboard::Event event = EventAt(step);
    auto& entry = *event.mutable_summary()->add_values();
    entry.set_tag(ToUtf8(name));
    entry.set_number(value);
    WriteEvent(event.SerializeAsString());
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
void TensorBoardFileWriter::WriteImage(const std::wstring& name, NDArrayViewPtr images, uint64_t step)
{
    const NDShape shape = images ? images->Shape() : NDShape();
    if (shape.Rank() < 3 || shape.TotalSize() == 0 || shape[2] == 2 || shape[2] > 4)
        ThrowInvalidArgument(
            "WriteImage needs width x height x channels x count with 1, 3 or 4 channels, but was given {}",
            images ? Describe(shape) : "null");
    const NDArrayViewPtr onHost = OnDevice(images, DeviceDescriptor::CPUDevice());
    std::vector<double> planes(shape.SubShape(0, 3).TotalSize());
    tensorboard::Event event = EventAt(step);
    for (size_t i = 0; i < shape.SubShape(3).TotalSize(); ++i)
    {
        ReadElements(*onHost, i * planes.size(), planes.size(), DataType::Double, planes.data());
        auto& entry = *event.mutable_summary()->add_values();
        entry.set_tag(fmt::format("{}/image/{}", ToUtf8(name), i));
        auto& image = *entry.mutable_image();
        image.set_width(static_cast<int32_t>(shape[0]));
        image.set_height(static_cast<int32_t>(shape[1]));
        image.set_channels(static_cast<int32_t>(shape[2]));
        image.set_png(EncodePng(BitmapOfPlanes(planes, shape)));
    }
    WriteEvent(event.SerializeAsString());
}

bool TensorBoardFileWriter::Flush()
{
    if (m_file && !m_file->Flush())
        m_file.reset();
    return m_file != nullptr;
}

bool TensorBoardFileWriter::Close()
{
    const bool isWritten = Flush();
    m_file.reset();
    return isWritten;
}
} // namespace CNTK::Internal
