// What the tests of the standard library share.
#pragma once

#include "Support.h"

#include "BrainScript/Library/Network.h"

namespace networks
{
using namespace lockstep::brainscript;
using support::Feed;
using support::Numbers;

inline BuildOptions InDouble()
{
    BuildOptions options;
    options.type = cntk::DataType::Double;
    return options;
}

inline Network Built(const std::string& members)
{
    return BuildNetwork({"test.bs", "{" + members + "}"}, InDouble());
}

/// Every input gets the same numbers, as one sequence.
inline Feed FeedOf(const cntk::Variable& output, const Numbers& numbers)
{
    Feed feed;
    for (const cntk::Variable& input : cntk::Combine({output})->Arguments())
        feed[input] = cntk::Value::CreateSequence(input.Shape(), numbers, support::Cpu);
    return feed;
}

inline Numbers Computed(const cntk::Variable& output, const Numbers& numbers = {})
{
    return support::NumbersOf(support::Evaluate(cntk::Combine({cntk::Alias(output)}), FeedOf(output, numbers))->Data());
}

inline boost::test_tools::predicate_result AreClose(const Numbers& actual, const Numbers& expected)
{
    boost::test_tools::predicate_result result(support::RelativeError(actual, expected) < 1e-6);
    for (const double number : actual)
        result.message() << ' ' << number;
    return result;
}

inline boost::test_tools::predicate_result IsRefused(const std::string& members, const std::string& fragment)
{
    return support::Throws<Error>(fragment, [&] { Built(members); });
}
} // namespace networks
