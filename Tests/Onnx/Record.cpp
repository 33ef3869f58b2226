// Record MODEL...: exports each model to MODEL.onnx, and writes what it computes from random arguments to MODEL.runs.
#include "Recording.h"

#include <iostream>

int main(int argc, char** argv)
try
{
    for (const std::string& name : std::vector<std::string>(argv + 1, argv + argc))
    {
        const CNTK::FunctionPtr model = CNTK::Function::Load(std::filesystem::path(name).wstring());
        model->Save(std::filesystem::path(name + ".onnx").wstring(), CNTK::ModelFormat::ONNX);
        recording::RecordRandomRuns(model, name + ".runs");
    }
}
catch (const std::exception& error)
{
    std::cerr << error.what() << '\n';
    return 1;
}
