// Function's Save and Load.
#include "Base/Errors.h"
#include "Base/Files.h"
#include "Lockstep/Inspection.h"
#include "Onnx/Onnx.h"
#include "Serialization/DictionaryFormat.h"
#include "Serialization/ModelFormat.h"
#include "Serialization/V1/Model.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/interprocess/streams/bufferstream.hpp>

#include <sstream>

using namespace lockstep;

namespace CNTK
{
namespace
{
FunctionPtr LoadStream(std::istream& stream, const DeviceDescriptor& device, UserFunctions userFunctions)
{
    if (v1::MayBeModel(stream))
        return v1::LoadModel(stream, device);
    return ReadModel(ReadStored<Dictionary>(stream), device, Values::Shared, userFunctions);
}

FunctionPtr LoadFile(const std::wstring& filepath, const DeviceDescriptor& device, UserFunctions userFunctions)
{
    FunctionPtr model;
    ReadFile(filepath, [&](std::istream& file) { model = LoadStream(file, device, userFunctions); });
    return model;
}
} // namespace

void Function::Save(const std::wstring& filepath, ModelFormat format, bool useExternalFilesToStoreParameters)
{
    if (format == ModelFormat::ONNX)
        return ExportOnnx(AsComposite(shared_from_this(), Name()), OutputPathOf(filepath),
                          useExternalFilesToStoreParameters);
    const Dictionary model = WriteModel(*AsComposite(shared_from_this(), Name()), Values::Shared);
    ReplaceFile(OutputPathOf(filepath), [&](std::ostream& file) { file << model; });
}

void Function::Save(std::vector<unsigned char>& vectorBuf)
{
    std::ostringstream stream;
    stream.exceptions(std::ios::badbit);
    stream << WriteModel(*AsComposite(shared_from_this(), Name()), Values::Shared);
    vectorBuf.assign(stream.view().begin(), stream.view().end());
}

FunctionPtr Function::Load(const std::wstring& filepath, const DeviceDescriptor& computeDevice, ModelFormat format)
{
    if (format == ModelFormat::ONNX)
        return ImportOnnx(PathOf(filepath), computeDevice);
    return LoadFile(filepath, computeDevice, UserFunctions::Registered);
}

FunctionPtr Function::Load(const char* buffer, size_t length, const DeviceDescriptor& computeDevice)
{
    if (!buffer || length == 0)
        ThrowInvalidArgument("cannot load the model: the buffer is null or empty");
    boost::interprocess::ibufferstream stream(buffer, length);
    return Load(stream, computeDevice);
}

FunctionPtr Function::Load(std::istream& inputStream, const DeviceDescriptor& computeDevice)
{
    try
    {
        return LoadStream(inputStream, computeDevice, UserFunctions::Registered);
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot load the model: {}", error.what());
    }
}

FunctionPtr Function::Deserialize(const Dictionary& dictionary, const DeviceDescriptor& device)
{
    return ReadModel(dictionary, device, Values::Copied);
}

FunctionPtr LoadForInspection(const std::wstring& filepath)
{
    if (boost::iends_with(filepath, L".onnx"))
        return ImportOnnx(PathOf(filepath), DeviceDescriptor::CPUDevice());
    return LoadFile(filepath, DeviceDescriptor::CPUDevice(), UserFunctions::StandIns);
}

void Internal::SaveAsLegacyModel(const FunctionPtr& /*rootFunction*/, const std::wstring& /*modelFile*/)
{
    ThrowNotSupportedYet("saving in CNTK's older V1 format");
}
} // namespace CNTK
