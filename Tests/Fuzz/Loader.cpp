// The model loader's libFuzzer target. Scripts/fuzz builds and runs it, and the unit tests feed it seeded damage.
#include <CNTKLibrary.h>

#include <cstdlib>

using namespace CNTK;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    FunctionPtr model;
    try
    {
        model = Function::Load(reinterpret_cast<const char*>(data), size, cpu);
    }
    catch (const std::exception&)
    {
        return 0;
    }

    // Any model that loads must also save, and then load again with the same numbers of parameters and outputs.
    std::vector<unsigned char> saved;
    model->Save(saved);
    const FunctionPtr again = Function::Load(reinterpret_cast<const char*>(saved.data()), saved.size(), cpu);
    if (again->Parameters().size() != model->Parameters().size() || again->Outputs().size() != model->Outputs().size())
        std::abort();
    return 0;
}
