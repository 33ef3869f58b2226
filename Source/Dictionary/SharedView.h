// Puts a tensor into a dictionary without the copy that the public constructor makes.
#pragma once

#include "Base/Access.h"
#include "Lockstep/Dictionary.h"

namespace lockstep
{
/// `view` must be on the CPU. A copy of the result copies the elements.
inline CNTK::DictionaryValue SharedView(const CNTK::NDArrayViewPtr& view)
{
    return Access::Sharing<CNTK::DictionaryValue>(view);
}
} // namespace lockstep
