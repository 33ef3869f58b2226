// Makes this thread's file operations fail. The program replaces the C library's functions, for its libraries too.
#pragma once

#include <cstddef>
#include <string>

/// After `healthy` operations that change the disk, "kill" kills the process, "full" fails all others with ENOSPC, and
/// "once" fails only the next. The write that it hits gets halfway.
void StartFault(const std::string& kind, size_t healthy);

/// Returns whether the fault has struck.
bool EndFault();
