// Checks that denormal numbers are flushed to zero on every thread during a computation, but not outside it.
#include "Support.h"

using namespace support;

BOOST_AUTO_TEST_SUITE(DenormalTests)

BOOST_AUTO_TEST_CASE(EveryKindOfKernelFlushesThem)
{
    constexpr int threads = 3;
    SetMaxNumCPUThreads(threads);
    const Variable x = InputVariable({16, 16, 32}, DataType::Float, {Axis::DefaultBatchAxis()});
    const Feed feed{{x, BatchOf(x, Numbers(12 * x.Shape().TotalSize(), 1e-40))}};
    const auto huge = [](const NDShape& shape) { return Constant(shape, 1e30F, Cpu); };
    const std::vector<std::pair<std::string, FunctionPtr>> functions{
        {"elementwise", ElementTimes(huge({}), x)},
        {"product", Times(huge({64, 16, 16, 32}), x)},
        {"3 x 3", Convolution(huge({3, 3, 32, 32}), x, {1, 1, 32})},
        {"strided", Convolution(huge({3, 3, 32, 32}), x, {2, 2, 32})},
        {"grouped", Convolution(huge({3, 3, 16, 32}), x, {1, 1, 16}, {true}, {true}, {1}, 1, 2)}};
    for (const auto& [name, function] : functions)
        BOOST_TEST(std::ranges::max(NumbersOf(Evaluate(function, feed)->Data())) == 0, name);
    SetMaxNumCPUThreads(0);

    int flushing = 0;
#pragma omp parallel num_threads(threads) reduction(+ : flushing)
    {
        const volatile float tiny = 1e-40F;
        flushing += tiny * 1e30F == 0 ? 1 : 0;
    }
    BOOST_TEST(flushing == 0);
}

BOOST_AUTO_TEST_SUITE_END()
