// Short ways to make parameters and constants on the default device, which programs from `lockstep port` use.
// CNTKLibrary.h does not include this header.
#pragma once

#include "Lockstep/Variable.h"

#include <string>
#include <vector>

namespace CNTK
{
/// Makes a parameter whose values come from an initializer.
CNTK_API Variable Learned(const NDShape& shape, DataType dataType, const ParameterInitializer& init,
                          const std::wstring& name = L"");

/// Makes a parameter whose elements all start at `value`.
CNTK_API Variable Learned(const NDShape& shape, DataType dataType, double value, const std::wstring& name = L"");

/// Makes a parameter that starts at `values`, in which the first axis varies fastest.
CNTK_API Variable Learned(const NDShape& shape, DataType dataType, const std::vector<double>& values,
                          const std::wstring& name = L"");

/// Makes a constant. It takes the same arguments as Learned.
template <typename Values>
Variable Fixed(const NDShape& shape, DataType dataType, const Values& values, const std::wstring& name = L"")
{
    return Constant(Learned(shape, dataType, values).GetValue(), name);
}

/// Reads a text file with one row of a matrix on each line, and returns the elements column by column, as Learned takes
/// them. Throws std::runtime_error if the file has no numbers or its rows differ in length.
CNTK_API std::vector<double> ReadMatrix(const std::wstring& path);
} // namespace CNTK
