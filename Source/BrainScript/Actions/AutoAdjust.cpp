#include "BrainScript/Actions/AutoAdjust.h"

namespace lockstep::brainscript
{
namespace
{
using SavedValues = std::vector<cntk::DictionaryValue>;

constexpr double GoldenStep = 0.618;

// Narrows the range by moving whichever end has the worse criterion.
double BestRateBetween(double low, double high, double criterionAtHigh, const std::function<double(double)>& tryRate)
{
    double criterionAtLow = tryRate(low);
    while (high > low * 1.2)
        if (criterionAtHigh > criterionAtLow)
            criterionAtHigh = tryRate(high *= GoldenStep);
        else
            criterionAtLow = tryRate(low /= GoldenStep);
    return criterionAtLow < criterionAtHigh ? low : high;
}

size_t NearestMultipleOf64(float size)
{
    return 64 * std::max<size_t>(1, static_cast<size_t>((size + 32) / 64));
}
} // namespace

TrainingState TrainingState::ReadFrom(const cntk::Dictionary& checkpoint)
{
    TrainingState state{checkpoint[L"samplesSeen"].Value<size_t>(),
                        checkpoint[L"rate"].Value<double>(),
                        checkpoint[L"previousCriterion"].Value<double>(),
                        checkpoint[L"minibatchSize"].Value<size_t>(),
                        {}};
    for (const auto& [name, record] : checkpoint[L"best"].Value<cntk::Dictionary>())
        state.best[name] = {record.Value<SavedValues>().at(0).Value<double>(),
                            record.Value<SavedValues>().at(1).Value<size_t>()};
    for (const cntk::DictionaryValue& criterion : checkpoint.GetOrElse(L"criteria", SavedValues()))
        state.criteria.push_back(criterion.Value<double>());
    state.isReducing = checkpoint.GetOrElse(L"isReducing", false);
    return state;
}

void TrainingState::AddTo(cntk::Dictionary& checkpoint) const
{
    cntk::Dictionary records;
    for (const auto& [name, record] : best)
        records[name] = SavedValues{record.average, record.epochsDone};
    checkpoint.Add(L"samplesSeen", samplesSeen, L"rate", rate, L"previousCriterion", previousCriterion,
                   L"minibatchSize", minibatchSize, L"best", records, L"criteria",
                   SavedValues(criteria.begin(), criteria.end()), L"isReducing", isReducing);
}

size_t SamplesOfTrial(const SgdSettings& sgd, size_t epoch)
{
    return std::min(sgd.adjust.searchSamples[epoch], sgd.epochSize == 0 ? SIZE_MAX : sgd.epochSize);
}

double SearchRate(const SgdSettings& sgd, size_t epoch, double largestRecent, double previousCriterion,
                  const Trial& trial, const JobLog& log)
{
    const auto size = static_cast<double>(sgd.minibatchSizes[epoch]);
    const auto tryRate = [&](double rate) { return trial(rate, sgd.minibatchSizes[epoch]); };

    // The baseline to beat is the criterion without learning. If the last epoch's criterion was worse, the baseline
    // lies between the two.
    const double untrained = tryRate(0);
    if (std::isnan(untrained))
        throw std::runtime_error("the training criterion is not a number (NaN), even without learning");
    const double weight =
        sgd.epochSize == 0
            ? 0.3
            : std::sqrt(static_cast<double>(SamplesOfTrial(sgd, epoch)) / static_cast<double>(sgd.epochSize));
    const double previous = previousCriterion == HUGE_VAL ? untrained : previousCriterion;
    const double baseline = std::max(untrained, weight * previous + (1 - weight) * untrained);

    const double step = static_cast<float>(GoldenStep);
    double rate = largestRecent > 0 ? largestRecent / step / step : 1 / (8 * step * std::sqrt(size));
    double criterion = 0;
    do
        criterion = tryRate(rate *= GoldenStep);
    while (std::isnan(criterion) || (criterion > baseline && rate > 0.3 * sgd.minRate));
    if (epoch < sgd.adjust.bestSearchEpochs)
        rate = BestRateBetween(0.01 / size, rate, criterion, tryRate);
    log.Line(" SearchForBestLearnRate Epoch[{}]: Best learningRatePerSample = {:.10g}, baseCriterion={:.10g}",
             epoch + 1, rate, baseline);
    return rate;
}

size_t SearchMinibatchSize(const SgdSettings& sgd, size_t epoch, const TrainingState& state, double rateChange,
                           const Trial& trial, const JobLog& log)
{
    const AutoAdjustSettings& adjust = sgd.adjust;
    const size_t previous = epoch < 2 ? 0 : state.minibatchSize;
    if (previous != 0 && epoch + 1 > adjust.tuningFrequency && (epoch + 1) % adjust.tuningFrequency != 0)
        return previous;

    // A smaller rate allows a larger minibatch.
    const double fall = std::sqrt(rateChange * (sgd.rates.values.empty() ? 1 : sgd.rates[epoch] / sgd.rates[0]));
    const double scheduled = static_cast<double>(sgd.minibatchSizes[epoch]) / std::min(fall, 1.0);
    const size_t smallest = std::max(static_cast<size_t>(std::min(1e18, scheduled)), previous / 2);
    const size_t largest = std::min(adjust.maxMinibatchSize, previous == 0 ? SIZE_MAX : previous * 2);
    if (smallest > largest)
        return largest;

    auto size = static_cast<float>(smallest);
    log.Line(" AdaptiveMinibatchSearch Epoch[{}]: Evaluating minibatchSizes {}..{}", epoch + 1,
             NearestMultipleOf64(size), NearestMultipleOf64(static_cast<float>(largest)));
    size_t chosen = NearestMultipleOf64(size);
    const double baseline = trial(state.rate, chosen) * (1 + adjust.marginPercent / 100);
    while ((size *= std::sqrt(2.0F)) <= static_cast<float>(largest) &&
           trial(state.rate, NearestMultipleOf64(size)) <= baseline)
        chosen = NearestMultipleOf64(size);
    return chosen;
}

bool AdjustRate(const AutoAdjustSettings& settings, double criterion, TrainingState& state, const JobLog& log)
{
    const double previous = state.previousCriterion;
    const bool isFirst = previous == HUGE_VAL;
    const bool hasStalled =
        std::isnan(criterion) || (!isFirst && previous - criterion <= settings.reduceIfGainBelow * previous);
    if (hasStalled && state.isReducing)
        return false;
    state.isReducing = state.isReducing || (hasStalled && settings.keepsReducing);
    if (hasStalled || state.isReducing)
        log.Line("learnRatePerSample reduced to {:.8g}", state.rate *= settings.decreaseFactor);
    else if (!settings.keepsReducing && !isFirst && previous - criterion > settings.increaseIfGainAbove * previous)
        log.Line("learnRatePerSample increased to {:.8g}", state.rate *= settings.increaseFactor);
    return true;
}
} // namespace lockstep::brainscript
