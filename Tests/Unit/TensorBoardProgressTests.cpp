// Which curves CreateTensorBoardProgressWriter draws. The test of the tutorial has TensorBoard itself read their
// values.
#include "Support.h"

#include <Lockstep/TensorBoardProgress.h>

using namespace support;

namespace
{
size_t PointsOfCurve(const std::filesystem::path& folder, const std::string& curve)
{
    size_t points = 0;
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder))
    {
        std::ostringstream events;
        events << std::ifstream(entry.path(), std::ios::binary).rdbuf();
        for (size_t at = 0; (at = events.view().find(curve, at)) != std::string::npos; ++at)
            ++points;
    }
    return points;
}
} // namespace

BOOST_AUTO_TEST_SUITE(TensorBoardProgressTests)

BOOST_AUTO_TEST_CASE(OneRankWritesEachPointAtOnceAndCountsAcrossSummaries)
{
    const TemporaryFile file("");
    const std::wstring folder = file.Path() + L".logs";
    std::array<ProgressWriterPtr, 2> writers; // They stay open, so that only what they have flushed can be read.
    RunWorkers(2, [&] {
        const auto sum = std::make_shared<Value>(ViewOf(DataType::Double, {1}, {6}));
        ProgressWriter& writer = *(writers.at(WorkerRank()) = CreateTensorBoardProgressWriter(
                                       folder, {.metricName = L"error", .frequency = 3}));
        writer.Write(L"Learning rate", 0.1);
        for (size_t sweep = 0; sweep < 3; ++sweep)
        {
            writer.UpdateTraining(4, sum, sum);
            writer.UpdateTraining(4, sum, sum);
            writer.WriteTrainingSummary(sum, sum);
        }
        writer.WriteTrainingSummary(sum, sum);
        writer.UpdateTest(4, sum);
        writer.WriteTestSummary(sum);
    });
    BOOST_TEST(PointsOfCurve(folder, "minibatch/loss") == 2);
    BOOST_TEST(PointsOfCurve(folder, "training/error") == 3);
    BOOST_TEST(PointsOfCurve(folder, "test/error") == 1);
    BOOST_TEST(PointsOfCurve(folder, "learner/Learning rate") == 1);
    BOOST_TEST(Throws("at least 1", [&] { CreateTensorBoardProgressWriter(folder, {.frequency = 0}); }));
}

BOOST_AUTO_TEST_SUITE_END()
