// Fault injection for the calling thread's file operations. The test program replaces the C library's functions, which
// also affects the libraries that it loads.
#pragma once

#include <cstddef>
#include <string>

/// Lets `healthy` operations that change the disk succeed, and then injects a fault. The kind "kill" kills the process,
/// "full" fails all later operations with ENOSPC, and "once" fails only the next one. A write that the fault hits is
/// left half done.
void StartFault(const std::string& kind, size_t healthy);

/// Stops injecting, and returns whether the fault was reached.
bool EndFault();
