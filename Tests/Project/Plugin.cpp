// Both a library with a user function and a program that loads it by name: `plugin LIBRARY`.
#include "UserFunction.h"

using namespace support;

extern "C" Function* MakeCubed(const Variable* operands, size_t /*count*/, const Dictionary* /*attributes*/,
                               const wchar_t* name)
{
    return new Cubed(*operands, name);
}

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test
int main(int /*argc*/, char** argv)
{
    const std::string library = argv[1];
    Function::RegisterNativeUserFunction(L"Cubed", {library.begin(), library.end()}, L"MakeCubed");
    std::vector<unsigned char> saved;
    Function::NativeUserFunction(L"Cubed", {Constant::Scalar(2.0)}, {}, L"cube")->Save(saved);

    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    const FunctionPtr model = Function::Load(reinterpret_cast<const char*>(saved.data()), saved.size(), cpu);
    std::unordered_map<Variable, ValuePtr> outputs{{model, nullptr}};
    model->Evaluate({}, outputs, cpu);
    return outputs[model]->AsScalar<double>() == 8 && model->FindByName(L"cube") ? 0 : 1;
}
