// Reads the elements of the tensors that an ONNX model stores, in its own file or in files beside it.
#pragma once

#include "Onnx/Import/Dims.h"

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <set>

namespace lockstep::importer
{
/// One of the values of TensorProto::DataType.
using ElementType = int;

bool IsFloating(ElementType type);

/// Returns the bytes of an element, and throws if the type is not supported.
size_t SizeOf(ElementType type);

/// Returns a name from the file, in quotes and safe to print.
std::string Quoted(std::string_view name);

/// Converts a name from the file, and throws if it is longer than a saved model allows.
std::wstring NameOf(std::string_view name);

Dims DimsOf(const onnx::TensorProto& tensor);

class Storage
{
public:
    Storage(std::filesystem::path folder, size_t modelBytes);

    /// Returns the elements on the CPU, converted to `type`. The tensor must not be empty.
    CNTK::NDArrayViewPtr Read(const onnx::TensorProto& tensor, CNTK::DataType type);

    /// Counts elements that are about to be made, and throws if they are out of proportion to the size of the files.
    void Spend(int64_t elements);

private:
    std::string ReadExternal(const onnx::TensorProto& tensor, size_t bytes);

    std::filesystem::path m_folder;
    std::set<std::pair<uint64_t, uint64_t>> m_files; ///< The device and the inode of each external file so far.
    int64_t m_budget;
};
} // namespace lockstep::importer
