// The operators. Each adds a node to a graph and returns the graph that ends in that node; nothing is computed until
// the graph is run. The last argument, `name`, names the node. Unless its comment says otherwise, an operator works on
// each sample of a minibatch separately. Operands or settings that do not fit throw std::invalid_argument.
#pragma once

#include "Lockstep/ElementwiseOperators.h"
#include "Lockstep/ImageOperators.h"
#include "Lockstep/Losses.h"
#include "Lockstep/ProductOperators.h"
#include "Lockstep/RandomOperators.h"
#include "Lockstep/ReductionOperators.h"
#include "Lockstep/SequenceOperators.h"
#include "Lockstep/ShapeOperators.h"
