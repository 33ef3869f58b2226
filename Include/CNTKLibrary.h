// CNTK 2.7's C++ API, as Lockstep implements it. Builds as C++14 through C++23.
#pragma once

// Programs written for CNTK rely on its header to include these.
#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstdarg>
#include <cstddef>
#include <functional>
#include <future>
#include <iosfwd>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "Lockstep/Axis.h"
#include "Lockstep/Common.h"
#include "Lockstep/DataFiles.h"
#include "Lockstep/DataType.h"
#include "Lockstep/Deserializers.h"
#include "Lockstep/Device.h"
#include "Lockstep/Dictionary.h"
#include "Lockstep/Distributed.h"
#include "Lockstep/Function.h"
#include "Lockstep/Initializers.h"
#include "Lockstep/Inspection.h"
#include "Lockstep/Learners.h"
#include "Lockstep/MinibatchSource.h"
#include "Lockstep/NDArrayView.h"
#include "Lockstep/NDMask.h"
#include "Lockstep/NDShape.h"
#include "Lockstep/Operators.h"
#include "Lockstep/Progress.h"
#include "Lockstep/Schedules.h"
#include "Lockstep/Settings.h"
#include "Lockstep/TensorBoard.h"
#include "Lockstep/Trainer.h"
#include "Lockstep/TrainingSession.h"
#include "Lockstep/Value.h"
#include "Lockstep/Variable.h"
#include "Lockstep/Workers.h"
