// What an `SGD` block asks for, with its rates and momenta converted to those of one sample.
#pragma once

#include "BrainScript/Config/Config.h"

#include <algorithm>
#include <cmath>

namespace lockstep::brainscript
{
/// Epochs count from 0, and the last value holds for ever.
template <typename T>
struct PerEpoch
{
    T operator[](size_t epoch) const { return values[std::min(epoch, values.size() - 1)]; }

    std::vector<T> values;
};

struct RuleSettings
{
    enum class Kind
    {
        Momentum, ///< With unit gain, like the next and FsAdaGrad.
        Nesterov,
        AdaGrad,
        RmsProp,
        FsAdaGrad,
        Adam, ///< Unlike AdamLearner, it keeps the bias correction of the first step.
    };

    Kind kind = Kind::Momentum;
    bool averagesMultipliers = true;
    double varianceTimeConstant = 720000;
    double rmsGamma = 0.99, rmsIncrease = 1.2, rmsDecrease = 0.75, rmsMost = 10, rmsLeast = 0.1;
    double adamMomentum = 0.9, adamVarianceMomentum = 0.999, adamEpsilon = 1e-8; ///< For a minibatch of any size.

    // As in AdditionalLearningOptions.
    double l1 = 0, l2 = 0, noise = 0;
    double clippingThreshold = HUGE_VAL;
    bool clipsByTruncation = true;
    bool regularizesBatchNormalization = true; ///< Whether L1 and L2 apply to its scale and bias.
};

struct AutoAdjustSettings
{
    enum class Rate
    {
        Scheduled,
        SearchBeforeEpoch,
        AdjustAfterEpoch,
    };

    Rate rate = Rate::Scheduled; ///< It applies after the epochs that have a rate of their own.
    double reduceIfGainBelow = 0, increaseIfGainAbove = HUGE_VAL;
    double decreaseFactor = 0.618, increaseFactor = 1.382;
    size_t interval = 1;
    bool keepsReducing = false, rollsBack = true, followsValidation = true, followsEvaluation = false;
    size_t ratesRemembered = 5, thoroughEpochs = 1;
    PerEpoch<size_t> searchSamples;

    bool adjustsMinibatch = false; ///< It applies after the epochs that have a size of their own.
    size_t tuningFrequency = 1, largestMinibatch = 1048576;
    double marginPercent = 1;
};

struct ParallelSettings
{
    enum class Method
    {
        None, ///< Every worker trains on all the data.
        DataParallel,
        ModelAveraging,
        BlockMomentum,
    };

    size_t BlockPerWorker(size_t workers) const { return isBlockPerWorker ? blockSize : blockSize / workers; }

    /// The momentum of one block.
    double BlockMomentum(size_t workers) const;

    Method method = Method::None;
    size_t firstEpoch = 0;
    bool readsShares = true; ///< Or else each worker takes a consecutive part of the whole minibatch.

    PerEpoch<size_t> gradientBits{{0}}; ///< 0 stands for exact sums.
    bool splitsAtZero = true;

    size_t blockSize = 0;
    bool isBlockPerWorker = true;
    std::optional<double> blockMomentum, blockTimeConstant; ///< Without either, the momentum is 1 - 1 / workers.
    double blockRate = 1;
    bool isBlockNesterov = true, resetsLocalMomentum = true;
};

struct SgdSettings
{
    size_t epochs = 0;
    size_t epochSize = 0;            ///< 0 is a sweep. No minibatch crosses the end of an epoch or of a sweep.
    PerEpoch<size_t> minibatchSizes; ///< Over all workers.
    PerEpoch<double> rates;          ///< For one sample. Empty if a search finds them all.
    size_t epochsWithRate = 0;       ///< How many the config lists.
    double leastRate = 0;            ///< Training ends before an epoch with less.
    PerEpoch<double> momenta;        ///< For one sample.
    RuleSettings rule;

    /// Until the first that is not 0, the nodes keep their own.
    PerEpoch<double> dropoutRates, normalizationTimeConstants, blendTimeConstants;

    AutoAdjustSettings adjust;
    ParallelSettings parallel;

    std::filesystem::path modelPath;
    bool keepsCheckpoints = false, savesBestModels = false, precomputesOnAllData = true;
    std::optional<Setting> criterion, evaluation; ///< Nodes in place of the network's own.
    std::optional<Setting> subminibatches;
    std::filesystem::path tensorBoardFolder;
    size_t tensorBoardInterval = 0;
};

/// `truncationLength` is the reader's, and `elementBits` the precision's. ParallelTrain is read only if `isParallel`.
SgdSettings ReadSgd(const Block& sgd, size_t truncationLength, size_t elementBits, bool isParallel);
} // namespace lockstep::brainscript
