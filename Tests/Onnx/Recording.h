// Records what a model computes, so that compare.py can hold ONNX Runtime to it.
#pragma once

#include <CNTKLibrary.h>

#include <boost/locale/encoding_utf.hpp>

#include <filesystem>
#include <fstream>
#include <random>

namespace recording
{
using namespace CNTK;
using Values = std::unordered_map<Variable, ValuePtr>;

/// Makes up arguments. Sequences on any axis but the first have the lengths in reverse, and sparse inputs are one-hot.
inline Values RandomArguments(const FunctionPtr& model, const std::vector<size_t>& lengths, size_t freeSize)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    std::mt19937 generator(static_cast<unsigned>(freeSize));
    Values arguments;
    std::vector<Axis> firstAxes;
    for (const Variable& input : model->Arguments())
    {
        NDShape shape = input.Shape();
        for (size_t axis = 0; axis < shape.Rank(); ++axis)
            shape[axis] = shape.SubShape(axis, axis + 1).HasUnboundDimension() ? freeSize + axis : shape[axis];
        const auto draw = [&](const NDShape& rows) {
            const NDShape whole = shape.AppendShape(rows);
            std::vector<double> numbers(whole.TotalSize());
            for (size_t i = 0; i < numbers.size(); i += input.IsSparse() ? shape[0] : 1)
                if (input.IsSparse())
                    numbers[i + generator() % shape[0]] = 1;
                else
                    numbers[i] = static_cast<double>(generator() >> 8) * 0x1p-23 - 1;
            const std::vector<float> floats(numbers.begin(), numbers.end());
            const StorageFormat format = input.IsSparse() ? StorageFormat::SparseCSC : StorageFormat::Dense;
            auto view = std::make_shared<NDArrayView>(input.GetDataType(), format, whole, cpu);
            view->CopyFrom(input.GetDataType() == DataType::Float ? NDArrayView(whole, floats)
                                                                  : NDArrayView(whole, numbers));
            return view;
        };
        if (!input.HasSequenceAxis())
        {
            arguments[input] = std::make_shared<Value>(draw(NDShape(input.DynamicAxes().size(), lengths.size())));
            continue;
        }
        firstAxes = firstAxes.empty() ? input.DynamicAxes() : firstAxes;
        std::vector<NDArrayViewPtr> sequences;
        sequences.reserve(lengths.size());
        for (size_t i = 0; i < lengths.size(); ++i)
            sequences.push_back(draw({lengths[input.DynamicAxes() == firstAxes ? i : lengths.size() - 1 - i]}));
        arguments[input] = Value::Create(shape, sequences, {}, cpu, false, true);
    }
    return arguments;
}

/// Appends a line of JSON that describes the value, followed by its elements.
inline void Write(std::ostream& file, const Variable& variable, const Value& value)
{
    const size_t rank = variable.Shape().Rank();
    const NDShape sample = value.Shape().SubShape(0, rank);
    const size_t samples = sample.TotalSize() == 0 ? 0 : value.Shape().TotalSize() / sample.TotalSize();
    const size_t steps = variable.HasSequenceAxis() ? value.Shape()[rank] : 1;
    const size_t sequences = variable.HasSequenceAxis() ? value.Shape().SubShape(rank + 1).TotalSize() : samples;
    const std::wstring& name = variable.Name().empty() ? variable.Uid() : variable.Name();
    file << R"({"name": ")" << boost::locale::conv::utf_to_utf<char>(name) << R"(", "axes": )"
         << variable.DynamicAxes().size() << R"(, "bytes": )" << DataTypeSize(value.GetDataType()) << R"(, "shape": [)"
         << sequences << ", " << steps;
    for (size_t axis = rank; axis-- > 0;)
        file << ", " << sample[axis];
    file << R"(], "lengths": [)";
    for (size_t i = 0; i < sequences; ++i)
    {
        const MaskKind* mask = value.Mask() && steps != 0 ? value.Mask()->DataBuffer() + i * steps : nullptr;
        file << (i == 0 ? "" : ", ") << steps - (mask ? std::count(mask, mask + steps, MaskKind::Invalid) : 0);
    }
    file << "]}\n";

    NDArrayView dense(value.GetDataType(), value.Shape(), DeviceDescriptor::CPUDevice());
    dense.CopyFrom(*value.Data());
    file.write(dense.GetDataType() == DataType::Float ? reinterpret_cast<const char*>(dense.DataBuffer<float>())
                                                      : reinterpret_cast<const char*>(dense.DataBuffer<double>()),
               static_cast<std::streamsize>(dense.Shape().TotalSize() * DataTypeSize(dense.GetDataType())));
}

/// Evaluates the model, and appends the run to the file `path`: the number of inputs and of outputs, and their values.
inline void Record(const FunctionPtr& model, const Values& arguments, const std::filesystem::path& path)
{
    Values outputs;
    for (const Variable& output : model->Outputs())
        outputs[output] = nullptr;
    Values needed;
    for (const Variable& input : model->Arguments())
        needed[input] = arguments.at(input);
    model->Evaluate(needed, outputs, DeviceDescriptor::CPUDevice());

    std::ofstream file(path, std::ios::binary | std::ios::app);
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file << model->Arguments().size() << ' ' << model->Outputs().size() << '\n';
    for (const Variable& input : model->Arguments())
        Write(file, input, *arguments.at(input));
    for (const Variable& output : model->Outputs())
        Write(file, output, *outputs.at(output));
}

/// Records two runs on random arguments, which differ in every size that the model leaves free.
inline void RecordRandomRuns(const FunctionPtr& model, const std::filesystem::path& path)
{
    Record(model, RandomArguments(model, {4, 7, 3}, 9), path);
    Record(model, RandomArguments(model, {5, 5}, 14), path);
}
} // namespace recording
