// Event files for TensorBoard.
#pragma once

#include "Lockstep/Common.h"

namespace CNTK
{
namespace Internal
{
/// Writes event files that TensorBoard displays. It involves no other rank, so usually only rank 0 writes.
class CNTK_API TensorBoardFileWriter final
{
public:
    /// Prepares to write into the folder `dir`. The first write, and the first after Close or a failure, creates a new
    /// file there, which begins with the graph of `modelToVisualize` unless that is null.
    explicit TensorBoardFileWriter(const std::wstring& dir, const FunctionPtr& modelToVisualize = nullptr);
    TensorBoardFileWriter(const TensorBoardFileWriter&) = delete;
    TensorBoardFileWriter& operator=(const TensorBoardFileWriter&) = delete;
    ~TensorBoardFileWriter();

    /// Adds a point at `step` to the curve called `name`. Throws std::runtime_error if the file cannot be written.
    void WriteValue(const std::wstring& name, float value, uint64_t step);

    /// Adds images at `step`. `images` is width x height x channels x count, with values from 0 to 255. There must be
    /// 1, 3 or 4 channels: grey, BGR or BGRA.
    void WriteImage(const std::wstring& name, NDArrayViewPtr images, uint64_t step);

    /// Writes buffered events to the file. Returns false if no file is open or the write fails.
    bool Flush();

    /// Flushes and closes the file, and returns what Flush returned.
    bool Close();

private:
    class File;
    void WriteEvent(const std::string& event);

    FunctionPtr m_model;
    std::wstring m_dir;
    std::unique_ptr<File> m_file;
};
} // namespace Internal
} // namespace CNTK
