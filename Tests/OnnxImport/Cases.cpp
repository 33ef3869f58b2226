// onnx-cases CASE...: imports each case, and prints whether it "passed", was "refused" or was "wrong".
//
// A case is a folder of ONNX's tests, or a model with a file of values beside it (see record_torch.py). ONNX's tests
// give even shapes and weights as inputs, so each is run in several forms.
#include <CNTKLibrary.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <set>
#include <unistd.h>

using namespace CNTK;
namespace fs = std::filesystem;
using onnx::TensorProto;

namespace
{
struct Array
{
    std::vector<size_t> dims;
    std::vector<double> elements;
};

struct Case
{
    std::map<std::wstring, Array> inputs;
    std::vector<Array> outputs;
    std::map<std::wstring, Array> gradients;
    double tolerance = 1e-4;
};

std::wstring Wide(const std::string& text)
{
    return {text.begin(), text.end()};
}

template <typename Message>
Message Read(const fs::path& path)
{
    std::ifstream file(path, std::ios::binary);
    Message message;
    if (!message.ParseFromIstream(&file))
        throw std::runtime_error("cannot read " + path.string());
    return message;
}

template <typename Stored>
std::vector<double> Decoded(const std::string& bytes)
{
    std::vector<Stored> stored(bytes.size() / sizeof(Stored));
    std::ranges::copy(bytes, reinterpret_cast<char*>(stored.data()));
    return {stored.begin(), stored.end()};
}

bool IsHalf(const TensorProto& tensor)
{
    return tensor.data_type() == TensorProto::FLOAT16 || tensor.data_type() == TensorProto::BFLOAT16;
}

double FromHalf(int type, double stored)
{
    const auto bits = static_cast<int>(stored);
    const int width = type == TensorProto::FLOAT16 ? 10 : 7;
    const int top = 0x7fff >> width;
    const int exponent = bits >> width & top;
    const double fraction = std::ldexp(bits % (1 << width), -width);
    const double size = exponent == top ? (fraction == 0 ? HUGE_VAL : NAN)
                                        : std::ldexp(fraction + (exponent != 0), std::max(exponent, 1) - top / 2);
    return bits >= 0x8000 ? -size : size;
}

Array ArrayOf(const TensorProto& tensor)
{
    using Decoder = std::vector<double> (*)(const std::string&);
    const std::map<int, Decoder> decoders{
        {TensorProto::FLOAT, Decoded<float>},     {TensorProto::DOUBLE, Decoded<double>},
        {TensorProto::INT8, Decoded<int8_t>},     {TensorProto::INT16, Decoded<int16_t>},
        {TensorProto::INT32, Decoded<int32_t>},   {TensorProto::INT64, Decoded<int64_t>},
        {TensorProto::UINT8, Decoded<uint8_t>},   {TensorProto::BOOL, Decoded<uint8_t>},
        {TensorProto::UINT32, Decoded<uint32_t>}, {TensorProto::UINT64, Decoded<uint64_t>}};
    const auto decoder = decoders.find(tensor.data_type());
    Array array{{tensor.dims().begin(), tensor.dims().end()},
                (decoder == decoders.end() ? Decoded<uint16_t> : decoder->second)(tensor.raw_data())};
    array.elements.insert(array.elements.end(), tensor.float_data().begin(), tensor.float_data().end());
    array.elements.insert(array.elements.end(), tensor.double_data().begin(), tensor.double_data().end());
    array.elements.insert(array.elements.end(), tensor.int32_data().begin(), tensor.int32_data().end());
    array.elements.insert(array.elements.end(), tensor.int64_data().begin(), tensor.int64_data().end());
    for (double& element : array.elements)
        element = IsHalf(tensor) ? FromHalf(tensor.data_type(), element) : element;
    return array;
}

size_t Product(const std::vector<size_t>& dims, size_t begin, size_t end)
{
    return NDShape(dims).SubShape(begin, end).TotalSize();
}

// Moves an axis to the front.
Array Fronted(const Array& array, size_t axis)
{
    Array moved = array;
    std::rotate(moved.dims.begin(), moved.dims.begin() + static_cast<ptrdiff_t>(axis),
                moved.dims.begin() + static_cast<ptrdiff_t>(axis + 1));
    const size_t outer = Product(array.dims, 0, axis);
    const size_t inner = Product(array.dims, axis + 1, SIZE_MAX);
    for (size_t i = 0; i < array.elements.size(); ++i)
    {
        const size_t line = i / inner;
        moved.elements[(line % array.dims[axis] * outer + line / array.dims[axis]) * inner + i % inner] =
            array.elements[i];
    }
    return moved;
}

ValuePtr ValueOf(const Variable& input, Array array, size_t batchAxis)
{
    if (input.HasBatchAxis() && array.dims.size() > batchAxis)
        array = Fronted(array, batchAxis);
    const NDShape shape(std::vector(array.dims.rbegin(), array.dims.rend()));
    std::vector<float> floats(array.elements.begin(), array.elements.end());
    const auto view = input.GetDataType() == DataType::Float ? MakeSharedObject<NDArrayView>(shape, floats)
                                                             : MakeSharedObject<NDArrayView>(shape, array.elements);
    return MakeSharedObject<Value>(view->DeepClone());
}

Array ArrayOf(const NDArrayView& view)
{
    const std::vector<size_t>& dims = view.Shape().Dimensions();
    Array array{{dims.rbegin(), dims.rend()}, std::vector<double>(view.Shape().TotalSize())};
    if (view.GetDataType() == DataType::Float)
        std::copy_n(view.DataBuffer<float>(), array.elements.size(), array.elements.begin());
    else
        std::copy_n(view.DataBuffer<double>(), array.elements.size(), array.elements.begin());
    return array;
}

bool AreClose(const Array& actual, const Array& expected, double tolerance)
{
    return std::ranges::equal(actual.elements, expected.elements, [&](double a, double b) {
        return a == b || (std::isnan(a) && std::isnan(b)) ||
               (std::isfinite(b) && std::abs(a - b) <= tolerance * (std::abs(b) + 0.1));
    });
}

// A Value has the batch first, wherever the file has it. The file may also have merged it, or have left out a batch
// of 1.
bool Matches(const Variable& output, const Array& actual, const Array& expected, double tolerance)
{
    if (!output.HasBatchAxis())
        return actual.dims == expected.dims && AreClose(actual, expected, tolerance);
    if (actual.dims.size() > expected.dims.size() && AreClose(actual, expected, tolerance))
        return true;
    for (size_t axis = 0; axis < expected.dims.size(); ++axis)
        if (const Array moved = Fronted(expected, axis);
            moved.dims == actual.dims && AreClose(actual, moved, tolerance))
            return true;
    return false;
}

using Values = std::unordered_map<Variable, ValuePtr>;

void CheckGradients(const FunctionPtr& model, const Values& arguments, const Case& wanted)
{
    Values outputs;
    for (const Variable& output : model->Outputs())
        outputs[output] = nullptr;
    const std::vector<Variable> roots = model->Outputs();
    const auto state = model->Forward(arguments, outputs, DeviceDescriptor::CPUDevice(), {roots.begin(), roots.end()});
    Values gradients;
    for (const Parameter& parameter : model->Parameters())
        if (wanted.gradients.contains(parameter.Name()))
            gradients[parameter] = nullptr;
    if (gradients.size() != wanted.gradients.size())
        throw std::runtime_error("a weight is no parameter");
    model->Backward(state, outputs, gradients);
    for (const auto& [parameter, gradient] : gradients)
        if (!AreClose(ArrayOf(*gradient->Data()), wanted.gradients.at(parameter.Name()), 10 * wanted.tolerance))
            throw std::runtime_error("the gradient of " + fs::path(parameter.Name()).string() + " differs");
}

Values Evaluated(const FunctionPtr& model, const Values& arguments)
{
    Values outputs;
    for (const Variable& output : model->Outputs())
        outputs[output] = nullptr;
    model->Evaluate(arguments, outputs, DeviceDescriptor::CPUDevice());
    return outputs;
}

// A short sequence must give the same results beside a longer one as it does alone.
void CheckUnequalLengths(const FunctionPtr& model, const Variable& input, const Array& sequences)
{
    const size_t step = input.Shape().TotalSize();
    const auto first = sequences.elements.begin();
    const std::vector<float> whole(first, first + static_cast<ptrdiff_t>(sequences.dims[1] * step));
    const std::vector<float> part(whole.end() - static_cast<ptrdiff_t>(2 * step), whole.end());
    const auto resultsFor = [&](const std::vector<std::vector<float>>& batch) {
        std::vector<double> results;
        const ValuePtr value = Value::Create(input.Shape(), batch, DeviceDescriptor::CPUDevice());
        const Values outputs = Evaluated(model, {{input, value}});
        for (const Variable& output : model->Outputs())
        {
            std::vector<std::vector<float>> lists;
            outputs.at(output)->CopyVariableValueTo(output, lists);
            results.insert(results.end(), lists[0].begin(), lists[0].end());
        }
        return Array{{}, results};
    };
    if (!AreClose(resultsFor({part, whole}), resultsFor({part}), 1e-4))
        throw std::runtime_error("a sequence's results depend on the other sequences");
}

void Check(const FunctionPtr& model, const Case& wanted, size_t batchAxis)
{
    Values arguments;
    for (const Variable& input : model->Arguments())
        arguments[input] = ValueOf(input, wanted.inputs.at(input.Name()), batchAxis);
    const Values outputs = Evaluated(model, arguments);
    if (outputs.size() != wanted.outputs.size())
        throw std::runtime_error("the number of outputs differs");
    for (size_t i = 0; i < outputs.size(); ++i)
        if (const Variable output = model->Outputs()[i];
            !Matches(output, ArrayOf(*outputs.at(output)->Data()), wanted.outputs[i], wanted.tolerance))
            throw std::runtime_error("output " + std::to_string(i) + " differs");
    if (wanted.gradients.empty())
        return;
    CheckGradients(model, arguments, wanted);
    if (const Variable input = model->Arguments()[0]; input.HasSequenceAxis())
        CheckUnequalLengths(model, input, wanted.inputs.at(input.Name()));
}

std::string Outcome(const fs::path& path, const Case& wanted)
{
    FunctionPtr model;
    try
    {
        model = Function::Load(path.wstring(), DeviceDescriptor::CPUDevice(), ModelFormat::ONNX);
    }
    catch (const std::runtime_error& error)
    {
        return std::string("refused\t") + error.what();
    }
    std::string faults;
    for (const size_t batchAxis : {0U, 1U})
    {
        try
        {
            Check(model, wanted, batchAxis);
            std::string inputs;
            for (const Variable& input : model->Arguments())
                inputs += fs::path(input.AsString()).string() + " ";
            return "passed\t" + inputs;
        }
        catch (const std::exception& error)
        {
            faults += std::string(error.what()) + "; ";
        }
    }
    return "wrong\t" + faults;
}

void Report(const fs::path& name, const char* form, const onnx::ModelProto& model, std::string outcome)
{
    std::set<std::string> operators;
    for (const onnx::NodeProto& node : model.graph().node())
        operators.insert(node.op_type());
    std::ranges::replace(outcome, '\n', ' ');
    std::cout << name.filename().string() << '\t' << form << '\t';
    for (const std::string& op : operators)
        std::cout << op << ' ';
    std::cout << '\t' << outcome << '\n' << std::flush;
}

void RunSample(const fs::path& path)
{
    Case wanted;
    const auto values = Read<onnx::GraphProto>(fs::path(path).replace_extension(".values"));
    for (const TensorProto& tensor : values.initializer())
    {
        const std::wstring name = Wide(tensor.name().substr(tensor.name().find(' ') + 1));
        if (tensor.name().starts_with("output"))
            wanted.outputs.push_back(ArrayOf(tensor));
        else
            (tensor.name().starts_with("input") ? wanted.inputs : wanted.gradients)[name] = ArrayOf(tensor);
    }
    Report(path, "sample", Read<onnx::ModelProto>(path), Outcome(path, wanted));
}

// Frees the first dimension of the first input, and of the other inputs in which it has the same size.
bool FreeBatch(onnx::GraphProto& graph)
{
    int64_t size = 0;
    for (onnx::ValueInfoProto& input : *graph.mutable_input())
    {
        const auto& shape = input.type().tensor_type().shape();
        const auto isStored = std::ranges::count(graph.initializer(), input.name(), &TensorProto::name) != 0;
        if (isStored || shape.dim_size() == 0 || (size != 0 && shape.dim(0).dim_value() != size))
            continue;
        size = shape.dim(0).dim_value();
        input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("batch");
    }
    return size != 0;
}

// Older tests store bfloat16 as integers.
TensorProto ReadFor(const onnx::ValueInfoProto& port, const fs::path& path)
{
    auto tensor = Read<TensorProto>(path);
    tensor.set_name(port.name());
    if (port.type().tensor_type().elem_type() == TensorProto::BFLOAT16)
        tensor.set_data_type(TensorProto::BFLOAT16);
    return tensor;
}

void RunFolder(const fs::path& folder, const fs::path& scratch)
{
    auto model = Read<onnx::ModelProto>(folder / "model.onnx");
    onnx::GraphProto& graph = *model.mutable_graph();
    const auto file = [&](const char* kind, size_t i) {
        return folder / "test_data_set_0" / (kind + std::to_string(i) + ".pb");
    };
    const auto isTensor = [](const onnx::ValueInfoProto& port) { return port.type().has_tensor_type(); };
    Case wanted;
    std::vector<TensorProto> inputs;
    if (std::ranges::all_of(graph.input(), isTensor) && std::ranges::all_of(graph.output(), isTensor))
    {
        for (size_t i = 0; fs::exists(file("input_", i)); ++i)
        {
            const TensorProto& input =
                inputs.emplace_back(ReadFor(graph.input(static_cast<int>(i)), file("input_", i)));
            wanted.inputs[Wide(input.name())] = ArrayOf(input);
        }
        for (size_t i = 0; fs::exists(file("output_", i)); ++i)
        {
            const auto output = ReadFor(graph.output(static_cast<int>(i)), file("output_", i));
            wanted.outputs.push_back(ArrayOf(output));
            wanted.tolerance = IsHalf(output) ? 1e-2 : 1e-3;
        }
    }
    const auto run = [&](const char* form, const onnx::ModelProto& variant) {
        std::ofstream(scratch, std::ios::binary) << variant.SerializeAsString();
        Report(folder, form, variant, Outcome(scratch, wanted));
    };
    run("as given", model);
    for (size_t i = 1; i < inputs.size(); ++i)
        *graph.add_initializer() = inputs[i];
    if (inputs.size() > 1)
        run("stored operands", model);
    if (onnx::ModelProto batched = model; FreeBatch(*batched.mutable_graph()))
        run("free batch", batched);
    if (!inputs.empty())
    {
        *graph.add_initializer() = inputs[0];
        run("all stored", model);
    }
}
} // namespace

int main(int argc, char** argv)
try
{
    const fs::path scratch = fs::temp_directory_path() / ("onnx-case-" + std::to_string(getpid()) + ".onnx");
    for (const fs::path& path : std::vector<fs::path>(argv + 1, argv + argc))
        fs::is_directory(path) ? RunFolder(path, scratch) : RunSample(path);
    fs::remove(scratch);
}
catch (const std::exception& error)
{
    std::cerr << error.what() << '\n';
    return 1;
}
