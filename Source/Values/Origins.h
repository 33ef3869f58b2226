// A reader tags each minibatch with the positions of its samples, which random operators and carried state need.
#pragma once

#include "Base/Access.h"
#include "Lockstep/MinibatchSource.h"
#include "Lockstep/Value.h"
#include "Tensor/SampleOrigin.h"

namespace lockstep
{
/// The tag of a Value or a MinibatchData. It is null unless a reader made the data.
const std::shared_ptr<const SampleOrigin>& OriginOf(const auto& data)
{
    return Access::Origin(data);
}

/// Tags the stream and also its Value, since a program may pass on either.
inline void SetOrigin(CNTK::MinibatchData& stream, const std::shared_ptr<const SampleOrigin>& origin)
{
    if (stream.data)
        Access::Origin(*stream.data) = origin;
    Access::Origin(stream) = origin;
}
} // namespace lockstep
