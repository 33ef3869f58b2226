// Runs the operator table, and the kernels that no operator reaches, on any back end.
#pragma once

#include "Backends/Reference/ReferenceBackend.h"
#include "Execution/Invocation/Invocation.h"
#include "Execution/Lowering/Lowering.h"
#include "Execution/Vetting/FiniteDifferences.h"
#include "OperatorTable.h"

namespace support
{
using namespace lockstep;

class Harness
{
public:
    Harness(const OperatorCase& test, DataType type, const Backend& backend, bool optimize)
        : m_leaves(type, backend.Device()), m_function(test.build(m_leaves)), m_output(m_function->Output()),
          m_invocation(Compiled(backend, optimize), backend)
    {
    }

    const compiler::Plan& Plan() const { return m_invocation.GetExecutable().plan; }

    std::vector<Variable> Differentiable() const
    {
        std::vector<Variable> leaves = m_function->Inputs();
        std::erase_if(leaves, [](const Variable& leaf) { return !leaf.NeedsGradient(); });
        return leaves;
    }

    NDArrayViewPtr MemoryOf(const Variable& leaf) const
    {
        return leaf.IsInput() ? m_leaves.GetFeed().at(leaf)->Data() : leaf.GetValue();
    }

    ValuePtr Forward()
    {
        m_invocation.Bind(m_leaves.GetFeed());
        m_invocation.BindPositions(100, 100);
        m_invocation.GetExecution().Run(0, Plan().forwardSteps);
        Feed outputs{{m_output, nullptr}};
        m_invocation.FetchOutputs(outputs);
        return outputs.at(m_output);
    }

    static Numbers WeightsFor(const ValuePtr& output) { return RandomNumbers(output->Shape().TotalSize(), 99); }

    // Returns the output, followed by the gradients of a weighted sum of its elements.
    std::vector<Numbers> Results()
    {
        const ValuePtr output = Forward();
        const Feed seed{
            {m_output, std::make_shared<Value>(ViewOf(output->GetDataType(), output->Shape(), WeightsFor(output)),
                                               output->Mask())}};
        m_invocation.BindRootGradients(seed);
        Feed gradients;
        for (const Variable& leaf : Differentiable())
            gradients[leaf] = nullptr;
        m_invocation.RunBackward(gradients);

        std::vector<Numbers> results{NumbersOf(output->Data())};
        for (const Variable& leaf : Differentiable())
            results.push_back(NumbersOf(gradients.at(leaf)->Data()));
        return results;
    }

    double Slope(double& element)
    {
        const double original = element;
        const auto outputsAt = [&](double changed) {
            element = changed;
            const ValuePtr output = Forward();
            element = original;
            return NumbersOf(output->Data());
        };
        if (m_weights.empty())
            m_weights = WeightsFor(Forward());
        return vetting::CentralDifference({outputsAt, m_weights, original}, 1e-6).value;
    }

private:
    std::shared_ptr<const Executable> Compiled(const Backend& backend, bool optimize) const
    {
        Request request{Request::Mode::Backpropagation, {}, {m_output}, {m_output}, Differentiable()};
        request.device = backend.Device();
        for (Sizes sizes = RowsOfFeed();;)
        {
            auto executable = std::make_shared<const Executable>(CompileRequest(request, optimize, sizes));
            if (!executable->IsProbe())
                return executable;
            Invocation probe(executable, backend);
            probe.Bind(m_leaves.GetFeed());
            sizes.queriedSizes.push_back(probe.RunProbe());
        }
    }

    // Returns the row counts of the feed, which some operators need at compile time.
    Sizes RowsOfFeed() const
    {
        Sizes sizes;
        for (const auto& [input, value] : m_leaves.GetFeed())
            sizes.rows.emplace_back(input.DynamicAxes(),
                                    value->Shape().TotalSize() / input.Shape().TotalSize() - value->MaskedCount());
        return sizes;
    }

    Leaves m_leaves;
    FunctionPtr m_function;
    Variable m_output;
    Invocation m_invocation;
    Numbers m_weights; // Those of Results, for Slope.
};

/// Checks `backend` in float and double against `expected`, the results of the reference back end. Each of the `runs`
/// must give the same bits.
inline void CheckResults(const OperatorCase& test, const std::vector<Numbers>& expected, const Backend& backend,
                         int runs)
{
    for (const auto& [type, tolerance] : {std::pair(DataType::Float, 1e-5), std::pair(DataType::Double, 1e-12)})
    {
        Harness harness(test, type, backend, true);
        const std::vector<Numbers> actual = harness.Results();
        for (size_t i = 0; i < expected.size(); ++i)
            BOOST_TEST(RelativeError(actual[i], expected[i]) <= tolerance,
                       test.name << " in " << DataTypeName(type) << ": result " << i << " is off by "
                                 << RelativeError(actual[i], expected[i]));
        for (int run = 1; run < runs; ++run)
            BOOST_TEST((harness.Results() == actual), test.name << " gives other bits in run " << run);
    }
}

inline void CheckElementOpsAtTheExtremes(const Backend& backend)
{
    const Numbers extremes{0,   1e-30, -1e-30, 1,    -1,    30,       -30,       80,
                           -80, 1000,  -1000,  1e18, -1e18, HUGE_VAL, -HUGE_VAL, NAN};
    for (size_t op = 0; op < ElementOpCount; ++op)
        for (const DataType element : {DataType::Float, DataType::Double})
        {
            const ir::Type column{element, {extremes.size(), 1}};
            const ir::Type row{element, {extremes.size()}};
            const ir::Type grid{element, {extremes.size(), extremes.size()}};
            const ir::Instruction instruction{
                ir::Fused{grid, {}, {{static_cast<ElementOp>(op), {0, 1, 0}}}, {{2, 0}}, {}}, {column, row}, {grid}};
            const auto run = [&](const Backend& on) {
                const NDArrayViewPtr operand = ViewOf(element, {extremes.size()}, extremes)->DeepClone(on.Device());
                const auto result = std::make_shared<NDArrayView>(element, NDShape{grid.RowSize()}, on.Device());
                const std::array<void*, 2> inputs{WritableBytesOf(*operand), WritableBytesOf(*operand)};
                const std::array<void*, 1> outputs{WritableBytesOf(*result)};
                Workspace workspace(on.Device());
                on.Prepare(instruction)->Run({inputs, outputs, {}, &workspace});
                return NumbersOf(result);
            };
            const Numbers expected = run(ReferenceBackend());
            const Numbers actual = run(backend);
            for (size_t i = 0; i < actual.size(); ++i)
            {
                const bool agrees = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])) ||
                                    (std::isfinite(expected[i]) &&
                                     std::abs(actual[i] - expected[i]) <= 1e-6 * std::abs(expected[i]) + 1e-37);
                BOOST_TEST(agrees,
                           "op " << op << ", element " << i << ": " << actual[i] << " instead of " << expected[i]);
            }
        }
}

/// Checks that the update kernels of `backend` match the reference, and give the same bits as each back end that
/// `forEachPeer` passes.
inline void CheckUpdates(const Backend& backend,
                         const std::function<void(const std::function<void(const Backend&)>&)>& forEachPeer)
{
    constexpr size_t count = 30011;
    for (size_t variant = 0; variant < 2 * UpdateRules.size(); ++variant)
        for (const DataType element : {DataType::Float, DataType::Double})
        {
            const auto rule = static_cast<UpdateRule>(variant / 2);
            const bool hasOptions = variant % 2 == 1;
            BOOST_TEST_INFO_SCOPE("rule " << variant / 2 << (hasOptions ? " with options" : ""));
            const auto train = [&](const Backend& on) {
                const auto random = [&](size_t seed) {
                    return ViewOf(element, {count}, RandomNumbers(count, seed))->DeepClone(on.Device());
                };
                const NDArrayViewPtr weights = random(1);
                const NDArrayViewPtr noise = random(9);
                NDArrayView state(element, {std::max<size_t>(TraitsOf(rule).stateCount, 1) * count}, on.Device());
                Workspace scratch(on.Device());
                for (size_t step = 0; step < 3; ++step)
                {
                    const NDArrayViewPtr gradients = random(2 + step);
                    on.ScaleAndAdd(element, count, 0.3, WritableBytesOf(*gradients),
                                   step == 1 ? BytesOf(*noise) : nullptr);
                    UpdateCall call{
                        rule,
                        {0.5, 0.1, 0.9, 0.1, 0.99, 1e-3, 0.2, 1.2, 0.7, 0.022, 0.012, step == 0 ? 1.0 : 0.0},
                        element,
                        count,
                        WritableBytesOf(*weights),
                        BytesOf(*gradients),
                        WritableBytesOf(state)};
                    if (hasOptions)
                    {
                        (step == 0 ? call.coefficients.elementBound : call.coefficients.normBound) =
                            step == 0 ? 0.1 : 5;
                        call.coefficients.l2 = step == 0 ? 0.01 : 0;
                        call.coefficients.l1 = 0.01;
                        call.coefficients.decay = step == 2 ? 0.02 : 0;
                        call.noise = step == 1 ? BytesOf(*noise) : nullptr;
                        call.averagesMultipliers = rule == UpdateRule::AdaGrad || rule == UpdateRule::RmsProp;
                        call.scratch = scratch.Reserve<double>(call.ScratchSize());
                    }
                    on.Update(call);
                }
                return NumbersOf(weights);
            };
            const Numbers first = train(backend);
            BOOST_TEST(RelativeError(first, train(ReferenceBackend())) <= (element == DataType::Float ? 1e-5 : 1e-12));
            forEachPeer([&](const Backend& peer) { BOOST_TEST((train(peer) == first)); });
        }
}
} // namespace support
