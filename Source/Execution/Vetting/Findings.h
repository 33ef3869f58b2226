// What the checks have in common: making findings, and moving numbers in and out of tensors.
#pragma once

#include "Base/Digest.h"
#include "Lockstep/Vetting.h"
#include "Tensor/Elements.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

namespace lockstep::vetting
{
using CNTK::Dictionary;
using CNTK::DictionaryValue;
using CNTK::Finding;
using CNTK::Verdict;
using Numbers = std::vector<double>;
using ValueList = std::vector<DictionaryValue>;

template <typename... Arguments>
Finding Found(Verdict verdict, fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    return {verdict, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

/// Runs a check, and turns an exception from the code that is checked into a failure.
inline Finding Guarded(const std::function<Finding()>& check)
{
    try
    {
        return check();
    }
    catch (const std::exception& error)
    {
        return Found(Verdict::Failed, "a call has thrown: {}", error.what());
    }
}

/// Returns a number from -1 to 1 that depends only on the arguments, and that a float holds exactly.
inline double Scattered(uint64_t seed, uint64_t index)
{
    return static_cast<double>(Mix(Mix(0, seed), index) >> 40) * 0x1p-23 - 1;
}

inline Numbers ElementsOf(const NDArrayView& view)
{
    Numbers numbers(view.Shape().TotalSize());
    ReadElements(view, 0, numbers.size(), DataType::Double, numbers.data());
    return numbers;
}

inline NDArrayViewPtr TensorOf(const Numbers& numbers, DataType type, const NDShape& shape,
                               const DeviceDescriptor& device = DeviceDescriptor::CPUDevice())
{
    const auto view = std::make_shared<NDArrayView>(type, shape, DeviceDescriptor::CPUDevice());
    WithElementType(type, [&]<typename T>() {
        std::ranges::transform(numbers, view->WritableDataBuffer<T>(), [](double x) { return static_cast<T>(x); });
    });
    return OnDevice(view, device);
}

/// Returns the dictionary as it would come back from a file.
inline Dictionary Reloaded(const Dictionary& dictionary)
{
    std::stringstream bytes;
    Dictionary loaded;
    bytes << dictionary;
    bytes >> loaded;
    return loaded;
}
} // namespace lockstep::vetting
