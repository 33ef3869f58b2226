// The CBF parser's libFuzzer target. Scripts/fuzz builds and runs it.
#include "DataFiles.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size)
{
    CNTK::SetTraceLevel(CNTK::TraceLevel::Error);
    fuzz::CheckCbf({reinterpret_cast<const char*>(data), size});
    return 0;
}
