#include "Graph/CompositeFunction.h"

namespace lockstep
{
CNTK::Dictionary CompositeFunction::Serialize() const
{
    ThrowNotSupportedYet("saving a model");
}

size_t CompositeFunction::CurrentVersion() const
{
    return 3;
}
} // namespace lockstep

void CNTK::Function::RestoreFromCheckpoint(const Dictionary& /*dictionary*/)
{
    lockstep::ThrowNotSupportedYet("restoring a model");
}
