// Learning rates and momenta that change as training goes on.
#pragma once

#include "Lockstep/Dictionary.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

namespace CNTK
{
namespace Internal
{
/// A schedule of any element type, on its way to or from a dictionary.
struct CNTK_API ScheduleParts
{
    std::map<size_t, DictionaryValue> values;
    size_t epochSize;
    size_t minibatchSize;

    Dictionary Serialize() const;
    static ScheduleParts Deserialize(const Dictionary& dictionary);
};
} // namespace Internal

/// A value for each epoch; the last one holds for ever. An epoch is `epochSize` samples, or one sweep.
/// A value is meant for `minibatchSize` samples, or for a minibatch of any size.
template <typename T>
class TrainingParameterSchedule : public IDictionarySerializable
{
public:
    static const size_t FullDataSweep = 0;
    static const size_t IgnoredMinibatchSize = 0;

    TrainingParameterSchedule(T value, size_t minibatchSize = IgnoredMinibatchSize)
        : m_schedule{{0, value}}, m_minibatchSize(minibatchSize)
    {
    }

    TrainingParameterSchedule(const std::vector<T>& schedule, size_t epochSize = FullDataSweep,
                              size_t minibatchSize = IgnoredMinibatchSize)
        : TrainingParameterSchedule(OneEpochEach(schedule), epochSize, minibatchSize)
    {
    }

    /// Each pair is a number of epochs and their value.
    TrainingParameterSchedule(const std::vector<std::pair<size_t, T>>& schedule, size_t epochSize = FullDataSweep,
                              size_t minibatchSize = IgnoredMinibatchSize)
        : m_minibatchSize(minibatchSize), m_epochSize(epochSize)
    {
        if (schedule.empty())
            RuntimeError("A schedule needs at least one value.");
        size_t epochs = 0;
        for (const auto& span : schedule)
        {
            if (span.first == 0 && &span != &schedule.back())
                RuntimeError("Only the last value of a schedule may last for 0 epochs.");
            epochs += std::max<size_t>(span.first, 1);
            m_schedule[epochs * std::max<size_t>(epochSize, 1)] = span.second;
        }
    }

    /// How CNTK 2.0 and 2.1 said what a value is meant for.
    enum class UnitType : unsigned int
    {
        Sample = 0,
        Minibatch = 1,
    };

    TrainingParameterSchedule(T value, UnitType unit) : TrainingParameterSchedule(value, SizeOf(unit)) {}

    TrainingParameterSchedule(const std::vector<T>& schedule, UnitType unit, size_t epochSize = FullDataSweep)
        : TrainingParameterSchedule(schedule, epochSize, SizeOf(unit))
    {
    }

    TrainingParameterSchedule(const std::vector<std::pair<size_t, T>>& schedule, UnitType unit,
                              size_t epochSize = FullDataSweep)
        : TrainingParameterSchedule(schedule, epochSize, SizeOf(unit))
    {
    }

    UnitType Unit() const { return m_minibatchSize == 1 ? UnitType::Sample : UnitType::Minibatch; }

    size_t CurrentVersion() const override { return 2; }

    Dictionary Serialize() const override
    {
        return Internal::ScheduleParts{{m_schedule.begin(), m_schedule.end()}, m_epochSize, m_minibatchSize}
            .Serialize();
    }

    static TrainingParameterSchedule Deserialize(const Dictionary& dictionary)
    {
        const Internal::ScheduleParts parts = Internal::ScheduleParts::Deserialize(dictionary);
        TrainingParameterSchedule schedule(T(), parts.minibatchSize);
        schedule.m_epochSize = parts.epochSize;
        schedule.m_schedule.clear();
        for (const auto& span : parts.values)
            schedule.m_schedule[span.first] = span.second.template Value<T>();
        return schedule;
    }

    /// The value after `count` samples or, if the schedule is sweep-based, sweeps.
    const T& operator[](size_t count) const
    {
        const auto span = m_schedule.upper_bound(count);
        return span == m_schedule.end() ? m_schedule.rbegin()->second : span->second;
    }

    bool IsSweepBased() const { return m_epochSize == FullDataSweep; }
    size_t GetMinibatchSize() const { return m_minibatchSize; }
    void SetMinibatchSize(size_t minibatchSize) { m_minibatchSize = minibatchSize; }

    TrainingParameterSchedule& Transform(const std::function<T(const T&)>& func)
    {
        for (auto& span : m_schedule)
            span.second = func(span.second);
        return *this;
    }

    bool operator==(const TrainingParameterSchedule& right) const
    {
        return m_schedule == right.m_schedule && m_epochSize == right.m_epochSize &&
               m_minibatchSize == right.m_minibatchSize;
    }

protected:
    std::map<size_t, T> m_schedule; // By the count at which a value ends.
    size_t m_minibatchSize;
    size_t m_epochSize = FullDataSweep;

private:
    friend class Learner;
    friend struct lockstep::Access;

    static size_t SizeOf(UnitType unit) { return unit == UnitType::Sample ? 1 : IgnoredMinibatchSize; }

    static std::vector<std::pair<size_t, T>> OneEpochEach(const std::vector<T>& values)
    {
        std::vector<std::pair<size_t, T>> spans;
        spans.reserve(values.size());
        for (const T& value : values)
            spans.emplace_back(1, value);
        return spans;
    }
};

template <typename T>
const size_t TrainingParameterSchedule<T>::FullDataSweep;
template <typename T>
const size_t TrainingParameterSchedule<T>::IgnoredMinibatchSize;

using LearningRateSchedule = TrainingParameterSchedule<double>;
using MomentumSchedule = TrainingParameterSchedule<double>;
using MinibatchSizeSchedule = TrainingParameterSchedule<size_t>;

/// The schedule types of CNTK 2.0 and 2.1.
template <typename T, typename TrainingParameterSchedule<T>::UnitType Per>
class TrainingParameterPerUnitSchedule : public TrainingParameterSchedule<T>
{
public:
    TrainingParameterPerUnitSchedule(T value) : TrainingParameterSchedule<T>(value, Per) {}

    TrainingParameterPerUnitSchedule(const std::vector<T>& schedule,
                                     size_t epochSize = TrainingParameterSchedule<T>::FullDataSweep)
        : TrainingParameterSchedule<T>(schedule, Per, epochSize)
    {
    }

    TrainingParameterPerUnitSchedule(const std::vector<std::pair<size_t, T>>& schedule,
                                     size_t epochSize = TrainingParameterSchedule<T>::FullDataSweep)
        : TrainingParameterSchedule<T>(schedule, Per, epochSize)
    {
    }
};

template <typename T>
using TrainingParameterPerMinibatchSchedule =
    TrainingParameterPerUnitSchedule<T, TrainingParameterSchedule<T>::UnitType::Minibatch>;
using LearningRatePerSampleSchedule = TrainingParameterPerUnitSchedule<double, LearningRateSchedule::UnitType::Sample>;
using LearningRatePerMinibatchSchedule = TrainingParameterPerMinibatchSchedule<double>;
using MomentumPerSampleSchedule = LearningRatePerSampleSchedule;
using MomentumPerMinibatchSchedule = LearningRatePerMinibatchSchedule;

/// Schedules whose values are meant for one sample.
template <typename T>
TrainingParameterSchedule<T> TrainingParameterPerSampleSchedule(T value)
{
    return TrainingParameterSchedule<T>(value, 1);
}

template <typename T>
TrainingParameterSchedule<T> TrainingParameterPerSampleSchedule(
    const std::vector<T>& schedule, size_t epochSize = TrainingParameterSchedule<T>::FullDataSweep)
{
    return TrainingParameterSchedule<T>(schedule, epochSize, 1);
}

template <typename T>
TrainingParameterSchedule<T> TrainingParameterPerSampleSchedule(
    const std::vector<std::pair<size_t, T>>& schedule, size_t epochSize = TrainingParameterSchedule<T>::FullDataSweep)
{
    return TrainingParameterSchedule<T>(schedule, epochSize, 1);
}

/// The per-sample momentum under which a gradient fades to 1/e in `momTC` samples.
inline double MomentumFromTimeConstant(double momTC)
{
    return momTC == 0.0 ? 0 : std::exp(-1.0 / momTC);
}

inline MomentumSchedule MomentumAsTimeConstantSchedule(const MomentumSchedule& schedule)
{
    return MomentumSchedule(schedule).Transform(MomentumFromTimeConstant);
}

inline MomentumSchedule MomentumAsTimeConstantSchedule(double timeConstant)
{
    return MomentumAsTimeConstantSchedule(MomentumSchedule(timeConstant, 1));
}

inline MomentumSchedule MomentumAsTimeConstantSchedule(const std::vector<double>& schedule,
                                                       size_t epochSize = MomentumSchedule::FullDataSweep)
{
    return MomentumAsTimeConstantSchedule(MomentumSchedule(schedule, epochSize, 1));
}

inline MomentumSchedule MomentumAsTimeConstantSchedule(const std::vector<std::pair<size_t, double>>& schedule,
                                                       size_t epochSize = MomentumSchedule::FullDataSweep)
{
    return MomentumAsTimeConstantSchedule(MomentumSchedule(schedule, epochSize, 1));
}
} // namespace CNTK
