// The operators. Each adds a node to a graph, and unless it says otherwise works on every sample of a minibatch.
#pragma once

#include "Lockstep/ElementwiseOperators.h"
#include "Lockstep/ImageOperators.h"
#include "Lockstep/Losses.h"
#include "Lockstep/ProductOperators.h"
#include "Lockstep/RandomOperators.h"
#include "Lockstep/ReductionOperators.h"
#include "Lockstep/SequenceOperators.h"
#include "Lockstep/ShapeOperators.h"
