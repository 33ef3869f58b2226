// What the Boost tests share.
#pragma once

#include <CNTKLibrary.h>

#include <boost/test/unit_test.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace support
{
using namespace CNTK;

using Numbers = std::vector<double>;
using Feed = std::unordered_map<Variable, ValuePtr>;

inline const DeviceDescriptor Cpu = DeviceDescriptor::CPUDevice();

/// Returns numbers in [-1, 1) that a float holds exactly.
inline Numbers RandomNumbers(size_t count, size_t seed)
{
    std::mt19937_64 generator(seed);
    Numbers numbers(count);
    for (double& number : numbers)
        number = static_cast<double>(generator() >> 40) * 0x1p-23 - 1;
    return numbers;
}

inline NDArrayViewPtr ViewOf(DataType type, const NDShape& shape, const Numbers& numbers)
{
    if (type == DataType::Double)
        return NDArrayView(shape, numbers).DeepClone(Cpu);
    const std::vector<float> floats(numbers.begin(), numbers.end());
    return NDArrayView(shape, floats).DeepClone(Cpu);
}

inline Numbers NumbersOf(const NDArrayViewPtr& view)
{
    NDArrayView dense(view->GetDataType(), view->Shape(), Cpu);
    dense.CopyFrom(*view);
    const size_t size = view->Shape().TotalSize();
    if (view->GetDataType() == DataType::Double)
        return {dense.DataBuffer<double>(), dense.DataBuffer<double>() + size};
    return {dense.DataBuffer<float>(), dense.DataBuffer<float>() + size};
}

/// Returns a batch of one-step sequences, for an input with the default dynamic axes.
inline ValuePtr BatchOf(const Variable& input, const Numbers& numbers)
{
    const NDShape shape = input.Shape().AppendShape({1, numbers.size() / input.Shape().TotalSize()});
    return std::make_shared<Value>(ViewOf(input.GetDataType(), shape, numbers));
}

inline ValuePtr Evaluate(const FunctionPtr& function, const Feed& arguments)
{
    Feed outputs{{function->Output(), nullptr}};
    function->Evaluate(arguments, outputs, Cpu);
    return outputs.begin()->second;
}

/// Returns the largest difference, as a fraction of the largest expected magnitude. The result is infinite if the two
/// cannot be compared.
inline double RelativeError(const Numbers& actual, const Numbers& expected)
{
    if (actual.size() != expected.size())
        return HUGE_VAL;
    double difference = 0;
    double scale = 1e-30;
    for (size_t i = 0; i < actual.size(); ++i)
    {
        if (!std::isfinite(actual[i] - expected[i]))
            return HUGE_VAL;
        difference = std::max(difference, std::abs(actual[i] - expected[i]));
        scale = std::max(scale, std::abs(expected[i]));
    }
    return difference / scale;
}

/// Whether `action` throws an `Error` whose message contains `fragment`.
template <typename Error = std::exception>
boost::test_tools::predicate_result Throws(const std::string& fragment, const std::function<void()>& action)
{
    boost::test_tools::predicate_result result(false);
    try
    {
        action();
        result.message() << "nothing was thrown";
    }
    catch (const Error& error)
    {
        result = std::string(error.what()).find(fragment) != std::string::npos;
        result.message() << "the message is: " << error.what();
    }
    return result;
}

class TemporaryFile
{
public:
    explicit TemporaryFile(const std::string& contents, const std::string& name = "train.ctf")
    {
        std::string folder = std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX";
        BOOST_REQUIRE(mkdtemp(folder.data()) != nullptr);
        m_folder = folder;
        std::ofstream(m_folder / name, std::ios::binary) << contents;
        m_path = (m_folder / name).u32string();
    }

    TemporaryFile(const TemporaryFile&) = delete;
    TemporaryFile& operator=(const TemporaryFile&) = delete;

    ~TemporaryFile()
    {
        std::error_code ignored;
        std::filesystem::remove_all(m_folder, ignored);
    }

    std::wstring Path() const { return {m_path.begin(), m_path.end()}; }

private:
    std::filesystem::path m_folder;
    std::u32string m_path;
};
} // namespace support
