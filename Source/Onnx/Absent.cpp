// Stands in for this folder in a build without ONNX.
#include "Base/Errors.h"
#include "Onnx/Onnx.h"

namespace lockstep
{
void ExportOnnx(const CNTK::FunctionPtr& /*model*/, const std::filesystem::path& path, bool /*externalWeights*/)
{
    ThrowRuntimeError("cannot write {}, because " LOCKSTEP_WITHOUT_PART, path.string());
}

CNTK::FunctionPtr ImportOnnx(const std::filesystem::path& path, const CNTK::DeviceDescriptor& /*device*/)
{
    ThrowRuntimeError("cannot read {}, because " LOCKSTEP_WITHOUT_PART, path.string());
}
} // namespace lockstep
