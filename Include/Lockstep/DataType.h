// Element types and storage formats.
#pragma once

#include "Lockstep/Common.h"

#include <type_traits>

namespace CNTK
{
/// The element type of a tensor. Only Float and Double can be stored. Unknown marks a type that is yet to be inferred.
enum class DataType : unsigned int
{
    Unknown = 0,
    Float = 1,
    Double = 2,
    UChar = 3,
    Float16 = 4,
    Int8 = 5,
    Int16 = 6,
};

/// Exists so that programs that mention it compile. Half precision is not supported as a storage type.
class CNTK_API float16 // NOLINT(readability-identifier-naming): CNTK's name
{
public:
    /// Creates a zero.
    float16() = default;

    /// Always throws std::invalid_argument.
    float16(double value);

    /// Always throws std::invalid_argument.
    static float16 create(double value) { return value; } // NOLINT(readability-identifier-naming): CNTK's name

    /// Returns 0, the only value that a float16 can have.
    operator float() const { return m_zero; }

private:
    uint16_t m_zero = 0;
};

/// Returns the enumerator's name, such as "Float".
CNTK_API const char* DataTypeName(DataType dataType);

/// Returns the size of one element in bytes. Throws std::logic_error for Unknown.
CNTK_API size_t DataTypeSize(DataType dataType);

/// Returns the DataType for float, double or float16. Throws std::invalid_argument for any other type.
template <typename ElementType>
DataType AsDataType()
{
    if (std::is_same<ElementType, float>::value)
        return DataType::Float;
    if (std::is_same<ElementType, double>::value)
        return DataType::Double;
    if (std::is_same<ElementType, float16>::value)
        return DataType::Float16;
    InvalidArgument("Elements must be float or double: write 1.0f or 1.0, not 1.");
}

/// How a tensor's elements are stored.
enum class StorageFormat
{
    Dense,          ///< Every element is stored, and the first axis varies fastest.
    SparseCSC,      ///< The non-zero elements are stored in compressed sparse columns.
    SparseBlockCol, ///< It is not supported.
};

/// Returns whether the format is other than Dense.
inline bool IsSparseStorageFormat(StorageFormat storageFormat)
{
    return storageFormat != StorageFormat::Dense;
}

/// The type of the row indices and column starts of a sparse tensor.
using SparseIndexType = int;
} // namespace CNTK
