// The kinds of work among which the profile divides the time of a step.
#pragma once

#include <cstdint>

namespace lockstep
{
/// The kind of work in a span, which decides where the summary table counts its time.
enum class Activity : uint8_t
{
    Compute,       ///< Running the graph. The first word of the span's name is the operator.
    Communication, ///< The worker is exchanging data or waiting for other ranks.
    Background,    ///< Another thread is exchanging data, which overlaps with the worker's own work.
    Update,        ///< Updating parameters. The first such span to end after any computing ends the step.
    Reading,
    Other,
};
} // namespace lockstep
