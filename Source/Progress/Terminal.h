// Where standard output ends up.
#pragma once

#include <cstddef>

namespace lockstep
{
/// The width of the terminal that shows standard output, or 0 if it goes to a file, a pipe or a dumb terminal.
size_t TerminalColumns();
} // namespace lockstep
