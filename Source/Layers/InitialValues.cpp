#include "Lockstep/InitialValues.h"

#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Lockstep/Initializers.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

namespace CNTK
{
Variable Learned(const NDShape& shape, DataType dataType, const ParameterInitializer& init, const std::wstring& name)
{
    return Parameter(shape, dataType, init, DeviceDescriptor::UseDefaultDevice(), name);
}

Variable Learned(const NDShape& shape, DataType dataType, double value, const std::wstring& name)
{
    return Learned(shape, dataType, ConstantInitializer(value), name);
}

Variable Learned(const NDShape& shape, DataType dataType, const std::vector<double>& values, const std::wstring& name)
{
    const Constant given(NDArrayView(shape, values).DeepClone(DeviceDescriptor::UseDefaultDevice(), false));
    return Parameter(given.CloneAs(dataType).Value(), name);
}

std::vector<double> ReadMatrix(const std::wstring& path)
{
    std::ifstream file(lockstep::PathOf(path));
    std::vector<std::vector<double>> rows;
    for (std::string line; std::getline(file, line);)
    {
        std::istringstream words(line.substr(line.starts_with("\xEF\xBB\xBF") ? 3 : 0));
        if (const std::vector row(std::istream_iterator<double>(words), {}); !row.empty())
            rows.push_back(row);
    }
    if (rows.empty() || std::ranges::any_of(rows, [&](const auto& row) { return row.size() != rows[0].size(); }))
        lockstep::ThrowRuntimeError("cannot read a matrix from {}", lockstep::ToUtf8(path));
    std::vector<double> values;
    for (size_t column = 0; column < rows[0].size(); ++column)
        for (const std::vector<double>& row : rows)
            values.push_back(row[column]);
    return values;
}
} // namespace CNTK
