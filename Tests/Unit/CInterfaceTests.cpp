// CNTKLibraryC.h.
#include "Support.h"

#include <CNTKLibraryC.h>

using namespace support;
namespace tt = boost::test_tools;

namespace
{
// The outputs are the running sum of the input, and twice that.
FunctionPtr RunningSum()
{
    const Variable x = InputVariable({2}, DataType::Float, L"größe");
    const Variable previous = PlaceholderVariable({2});
    const FunctionPtr sum = Plus(x, previous, L"sum");
    sum->ReplacePlaceholders({{previous, PastValue(sum)}});
    return Combine({sum, Plus(sum, sum, L"twice")});
}

struct LoadedFromC
{
    explicit LoadedFromC(const FunctionPtr& function = RunningSum())
    {
        const TemporaryFile file("", "test.model");
        function->Save(file.Path());
        BOOST_REQUIRE(CNTK_LoadModel(std::filesystem::path(file.Path()).c_str(), nullptr, &model).value == 0);
        BOOST_REQUIRE(CNTK_GetModelArgumentsInfo(model, &arguments, &argumentCount).value == 0);
        BOOST_REQUIRE(CNTK_GetModelOutputsInfo(model, &outputs, &outputCount).value == 0);
    }

    LoadedFromC(const LoadedFromC&) = delete;
    LoadedFromC& operator=(const LoadedFromC&) = delete;

    ~LoadedFromC()
    {
        Release(arguments, argumentCount, CNTK_CleanVariable);
        Release(outputs, outputCount, CNTK_CleanVariable);
        Release(results, results ? outputCount : 0, CNTK_CleanValue);
        CNTK_ReleaseModel(model);
    }

    template <typename T>
    static void Release(T* array, size_t count, void (*clean)(T*))
    {
        for (size_t i = 0; i < count; ++i)
            clean(array + i);
        CNTK_ReleaseArray(array);
    }

    CNTK_StatusCode Run(CNTK_ModelHandle handle, std::vector<float> steps, bool resets)
    {
        std::array<uint32_t, 2> shape{2, static_cast<uint32_t>(steps.size() / 2)};
        const CNTK_Value input{{shape.data(), 2}, steps.data()};
        return CNTK_EvaluateSequence(handle, arguments, &input, &resets, 1, outputs, outputCount, &results);
    }

    Numbers Result(size_t index) const { return {results[index].data, results[index].data + 4}; }

    CNTK_ModelHandle model = nullptr;
    CNTK_Variable* arguments = nullptr;
    CNTK_Variable* outputs = nullptr;
    CNTK_Value* results = nullptr;
    uint32_t argumentCount = 0;
    uint32_t outputCount = 0;
};

bool FailsWith(const CNTK_StatusCode& status, int32_t code, const char* fragment)
{
    return status.value == code && std::strstr(status.description, fragment) != nullptr;
}
} // namespace

BOOST_FIXTURE_TEST_SUITE(CInterfaceTests, LoadedFromC)

BOOST_AUTO_TEST_CASE(ListsVariablesAndDevices)
{
    BOOST_REQUIRE((argumentCount == 1 && outputCount == 2));
    BOOST_TEST(arguments[0].name == "größe");
    BOOST_TEST(outputs[1].name == "twice");
    BOOST_TEST((outputs[1].shape.size == 1 && outputs[1].shape.value[0] == 2));

    CNTK_DeviceDescriptor* devices = nullptr;
    uint32_t count = 0;
    BOOST_REQUIRE(CNTK_AllDevices(&devices, &count).value == CNTK_SUCCESS);
    BOOST_TEST(count == DeviceDescriptor::AllDevices().size());
    BOOST_TEST(devices[count - 1].kind == CNTK_DeviceKind_CPU);
    BOOST_TEST(CNTK_DefaultDevice(devices).value == CNTK_SUCCESS);
    BOOST_TEST(devices[0].id == DeviceDescriptor::UseDefaultDevice().Id());
    CNTK_ReleaseArray(devices);
}

BOOST_AUTO_TEST_CASE(EachCloneContinuesItsOwnSequence)
{
    BOOST_REQUIRE(Run(model, {1, 10, 2, 20}, true).value == CNTK_SUCCESS);
    BOOST_TEST((results[0].shape.size == 3 && results[0].shape.value[1] == 2));
    BOOST_TEST(Result(0) == Numbers({1, 10, 3, 30}), tt::per_element());

    for (const bool flattened : {false, true})
    {
        CNTK_ModelHandle clone = nullptr;
        BOOST_REQUIRE(CNTK_CloneModel(model, CNTK_ModelParameterShare, flattened, &clone).value == CNTK_SUCCESS);
        BOOST_TEST(Run(clone, {5, 5, 5, 5}, true).value == CNTK_SUCCESS);
        BOOST_TEST(Result(0) == Numbers({5, 5, 10, 10}), tt::per_element());
        CNTK_ReleaseModel(clone);
    }

    BOOST_TEST(Run(model, {1, 1, 1, 1}, false).value == CNTK_SUCCESS);
    BOOST_TEST(Result(0) == Numbers({4, 31, 5, 32}), tt::per_element());
    BOOST_TEST(Result(1) == Numbers({8, 62, 10, 64}), tt::per_element());
}

BOOST_AUTO_TEST_CASE(MistakesGiveAStatus)
{
    CNTK_ModelHandle other = model;
    BOOST_TEST(FailsWith(CNTK_LoadModel("absent.model", nullptr, &other), CNTK_ERROR_INTERNAL_ERROR, "absent.model"));
    BOOST_TEST(other == nullptr);
    BOOST_TEST(FailsWith(Run(other, {1, 2}, true), CNTK_ERROR_INVALID_HANDLE, "'model' is null"));
    BOOST_TEST(FailsWith(CNTK_LoadModel(nullptr, nullptr, &other), CNTK_ERROR_NULL_POINTER, "modelFilePath"));

    BOOST_REQUIRE(Run(model, {1, 2}, true).value == CNTK_SUCCESS);
    BOOST_TEST(FailsWith(Run(model, {1, 2, 3, 4}, true), CNTK_ERROR_INTERNAL_ERROR, "but was given"));
    BOOST_TEST(Run(model, {5, 5}, false).value == CNTK_SUCCESS);
    BOOST_TEST(results[0].data[0] == 6, "a refused call must leave the state alone");
    outputs[0].name[0] = 'g';
    BOOST_TEST(FailsWith(Run(model, {1, 2}, true), CNTK_ERROR_INTERNAL_ERROR, "no output named 'gum'"));
}

BOOST_AUTO_TEST_CASE(TakesBatchesDoublesSparseInputsAndFreeDimensions)
{
    const std::vector batch{Axis::DefaultBatchAxis()};
    for (const Variable& x : {InputVariable({2}, DataType::Float, batch), InputVariable({2}, DataType::Double),
                              InputVariable({2}, true, DataType::Float), InputVariable({2}, true, DataType::Double),
                              InputVariable({NDShape::FreeDimension}, DataType::Float)})
    {
        const Constant matrix(ViewOf(x.GetDataType(), {2, 2}, {2, 0, 0, 2}));
        LoadedFromC doubled(x.IsSparse() ? Times(matrix, x) : Plus(x, x));
        // The second call writes to the buffers of the first, and its flag means nothing to a model without a state.
        for (const float first : {1.0F, 5.0F})
        {
            const CNTK_StatusCode status = doubled.Run(doubled.model, {first, 0, 0, 4}, first == 1);
            BOOST_REQUIRE_MESSAGE(status.value == CNTK_SUCCESS, status.description);
            BOOST_TEST(doubled.Result(0) == Numbers({2 * first, 0, 0, 8}), tt::per_element());
        }
    }
}

BOOST_AUTO_TEST_CASE(VariablesThatShareANameGoInTheModelsOrder)
{
    const Variable a = InputVariable({1}, DataType::Float);
    const Variable b = InputVariable({1}, DataType::Float);
    const FunctionPtr function = Combine({Minus(a, b), Plus(a, b)});
    LoadedFromC unnamed(function);
    std::array<float, 2> numbers{5, 3};
    if (function->Arguments()[0] == b)
        std::swap(numbers[0], numbers[1]);
    uint32_t one = 1;
    const std::array values{CNTK_Value{{&one, 1}, numbers.data()}, CNTK_Value{{&one, 1}, &numbers[1]}};
    const std::array resets{true, true};
    const auto run = [&](uint32_t count) {
        return CNTK_EvaluateSequence(unnamed.model, unnamed.arguments, values.data(), resets.data(), 2, unnamed.outputs,
                                     count, &unnamed.results);
    };
    BOOST_TEST(FailsWith(run(1), CNTK_ERROR_INTERNAL_ERROR, "2 of its outputs named '', but the call has 1"));
    BOOST_REQUIRE(run(2).value == CNTK_SUCCESS);
    BOOST_TEST((unnamed.results[0].data[0] == 2 && unnamed.results[1].data[0] == 8));
}

BOOST_AUTO_TEST_CASE(AnOutputMayOverwriteTheInput)
{
    const Variable x = InputVariable({1}, DataType::Float);
    const LoadedFromC delayed(Plus(x, PastValue(x)));
    uint32_t one = 1;
    float number = 1;
    CNTK_Value value{{&one, 1}, &number};
    CNTK_Value* result = &value;
    for (size_t step = 0; step < 6; ++step)
    {
        const bool resets = step == 0;
        BOOST_REQUIRE(
            CNTK_EvaluateSequence(delayed.model, delayed.arguments, &value, &resets, 1, delayed.outputs, 1, &result)
                .value == CNTK_SUCCESS);
    }
    BOOST_TEST(number == 13); // The seventh Fibonacci number.
}

BOOST_AUTO_TEST_SUITE_END()
