// Runs the operator table: gradients against finite differences, and the tuned path against the reference.
#include "Backends/Cpu/CpuBackend.h"
#include "CpuPaths.h"
#include "Harness.h"

#include <Lockstep/Vetting.h>

#include <set>

using namespace lockstep;
using namespace support;

BOOST_AUTO_TEST_SUITE(OperatorTests)

BOOST_AUTO_TEST_CASE(GradientsMatchFiniteDifferences)
{
    for (const OperatorCase& test : OperatorTable())
    {
        if (!test.isDerivative)
            continue;
        Harness harness(test, DataType::Double, CpuBackend(), true);
        const std::vector<Numbers> results = harness.Results();
        const std::vector<Variable> leaves = harness.Differentiable();
        for (size_t leaf = 0; leaf < leaves.size(); ++leaf)
        {
            const Numbers& gradient = results[leaf + 1];
            auto* elements = harness.MemoryOf(leaves[leaf])->WritableDataBuffer<double>();
            for (size_t i = 0; i < gradient.size(); i += (gradient.size() / 64) | 1)
                BOOST_TEST(std::abs(harness.Slope(elements[i]) - gradient[i]) <= 1e-7 * (1 + std::abs(gradient[i])),
                           test.name << ": element " << i << " of leaf " << leaf << " has the gradient "
                                     << gradient[i]);
        }
    }
}

// The table has kinks, ties and long sums, whose gradients the test above has confirmed in double.
BOOST_AUTO_TEST_CASE(VetGradientRaisesNoFalseAlarmInFloat)
{
    size_t passed = 0;
    for (const OperatorCase& test : OperatorTable())
    {
        if (!test.isDerivative)
            continue;
        Leaves leaves(DataType::Float, Cpu);
        const FunctionPtr function = test.build(leaves);
        const Finding finding = VetGradient(function, leaves.GetFeed(), {.elements = 8}, Cpu);
        BOOST_TEST((finding.verdict != Verdict::Failed), test.name << ": " << finding.message);
        BOOST_TEST_MESSAGE(test.name << ": " << finding.message);
        passed += finding ? 1 : 0;
    }
    BOOST_TEST(passed > OperatorTable().size() * 3 / 4);
}

BOOST_AUTO_TEST_CASE(CpuKernelsMatchTheReference)
{
    for (const OperatorCase& test : OperatorTable())
    {
        const std::vector<Numbers> expected = Harness(test, DataType::Double, ReferenceBackend(), false).Results();
        ForEachCpuPath([&] { CheckResults(test, expected, CpuBackend(), 2); });
    }
}

BOOST_AUTO_TEST_CASE(TheTableReachesEveryKernel)
{
    std::set<size_t> operations;
    std::set<ElementOp> elementOps;
    for (const OperatorCase& test : OperatorTable())
    {
        const Harness harness(test, DataType::Float, CpuBackend(), true);
        for (const compiler::Step& step : harness.Plan().steps)
        {
            operations.insert(step.instruction.operation.index());
            if (const auto* fused = std::get_if<ir::Fused>(&step.instruction.operation))
                for (const ir::Fused::Op& op : fused->ops)
                    elementOps.insert(op.op);
        }
    }
    const auto kindsForCpu = []<typename... Kinds>(const std::variant<Kinds...>& /*operation*/) {
        return (size_t{!ir::IsOnlyForGpu<Kinds>} + ...);
    };
    BOOST_TEST(operations.size() == kindsForCpu(ir::Operation()));
    BOOST_TEST(elementOps.size() == ElementOpCount);
}

BOOST_AUTO_TEST_CASE(ElementOpsMatchTheReferenceAtTheExtremes)
{
    ForEachCpuPath([] { CheckElementOpsAtTheExtremes(CpuBackend()); });
}

BOOST_AUTO_TEST_CASE(UpdatesMatchTheReferenceAndHaveTheSameBitsEverywhere)
{
    CheckUpdates(CpuBackend(), [](const auto& check) { ForEachCpuPath([&] { check(CpuBackend()); }); });
}

BOOST_AUTO_TEST_SUITE_END()
