// Element types and storage formats.
#pragma once

#include "Lockstep/Common.h"

#include <type_traits>

namespace CNTK
{
/// Tensors hold Float or Double.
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

/// So that programs which name it build. Float16 as a storage type is out of scope, and making one throws.
class CNTK_API float16 // NOLINT(readability-identifier-naming): CNTK's name
{
public:
    float16() = default;
    float16(double value);
    static float16 create(double value) { return value; } // NOLINT(readability-identifier-naming): CNTK's name
    operator float() const { return m_zero; }

private:
    uint16_t m_zero = 0;
};

CNTK_API const char* DataTypeName(DataType dataType);
CNTK_API size_t DataTypeSize(DataType dataType);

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

enum class StorageFormat
{
    Dense,
    SparseCSC,
    SparseBlockCol,
};

inline bool IsSparseStorageFormat(StorageFormat storageFormat)
{
    return storageFormat != StorageFormat::Dense;
}

using SparseIndexType = int;
} // namespace CNTK
