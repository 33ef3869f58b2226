// Event files for TensorBoard.
#pragma once

#include "Lockstep/Common.h"

namespace CNTK
{
namespace Internal
{
/// The first write, and the first after Close or a failure, starts a new file in `dir` with the model's graph.
class CNTK_API TensorBoardFileWriter final
{
public:
    explicit TensorBoardFileWriter(const std::wstring& dir, const FunctionPtr& modelToVisualize = nullptr);
    TensorBoardFileWriter(const TensorBoardFileWriter&) = delete;
    TensorBoardFileWriter& operator=(const TensorBoardFileWriter&) = delete;
    ~TensorBoardFileWriter();

    void WriteValue(const std::wstring& name, float value, uint64_t step);

    /// `images` is width x height x channels x count, with values from 0 to 255. The channels are grey, BGR or BGRA.
    void WriteImage(const std::wstring& name, NDArrayViewPtr images, uint64_t step);

    /// These return false if no file is open, or it could not be written.
    bool Flush();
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
