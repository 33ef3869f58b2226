// The shape rule of operators that combine two operands element by element.
#pragma once

#include "Graph/Operator.h"

namespace lockstep
{
NDShape BroadcastShape(const OpUse& use);

inline NDShape OperandShape(const OpUse& use)
{
    return use.Shape(0);
}
} // namespace lockstep
