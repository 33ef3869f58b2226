// The action `write`: the values of nodes as text.
#include "BrainScript/Actions/ConfigReader.h"
#include "BrainScript/Actions/Context.h"
#include "BrainScript/Actions/OutputFile.h"
#include "BrainScript/Actions/WriteHtk.h"
#include "BrainScript/Actions/WriteTags.h"
#include "BrainScript/Text/Words.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

#include <list>

namespace lockstep::brainscript
{
namespace
{
class NodeWriter
{
public:
    NodeWriter(const cntk::Variable& node, const WriteCommand& command, const std::vector<std::string>& labels)
        : m_node(node), m_format(command.format), m_labels(labels),
          m_file(command.outputPath == "-" ? "-" : command.outputPath.string() + "." + Narrow(node.Name()))
    {
        m_file.Write(m_format.prologue);
    }

    void Add(const cntk::ValuePtr& value, size_t minibatch, const std::vector<std::wstring>& keys)
    {
        const std::vector<cntk::NDArrayViewPtr> sequences =
            value->UnpackVariableValue(m_node, cntk::DeviceDescriptor::CPUDevice());
        // CNTK writes a value without dynamic axes as a matrix, whose columns are the steps of one sequence.
        const size_t rank = m_node.Shape().Rank();
        m_dimensions =
            value->Shape().SubShape(0, m_node.DynamicAxes().empty() ? std::min<size_t>(rank, 1) : rank).Dimensions();
        if (m_dimensions.empty())
            m_dimensions = {1};
        m_minibatch = minibatch;
        for (m_sequence = 0; m_sequence < sequences.size(); ++m_sequence)
        {
            m_key = keys.empty() ? "%k" : sequences.size() == keys.size() ? Narrow(keys[m_sequence]) : "";
            m_values = ElementsOf(*sequences[m_sequence]);
            m_rows = cntk::NDShape(m_dimensions).TotalSize();
            m_steps = m_values.size() / m_rows;
            m_text = (m_sequence == 0 ? "" : Filled(m_format.sequenceSeparator)) + Filled(m_format.sequencePrologue);
            if (m_format.type == OutputFormat::Type::Sparse)
                AddSparse();
            else
                AddDense();
            m_file.Write(m_text + Filled(m_format.sequenceEpilogue));
        }
    }

    void Finish()
    {
        m_file.Write(m_format.epilogue);
        m_file.Commit();
    }

private:
    std::string Filled(std::string pattern) const
    {
        if (pattern.find_first_of("\\%") == std::string::npos)
            return pattern;
        const std::vector<std::pair<std::string, std::string>> marks{
            {"\\n", "\n"},
            {"\\r", "\r"},
            {"\\t", "\t"},
            {"\\s", " "},
            {"%n", std::to_string(m_minibatch)},
            {"%d", std::to_string(m_sequence)},
            {"%x", fmt::format("{} {}", fmt::join(m_dimensions, " "), m_steps)},
            {"%s", Narrow(m_node.Name())},
            {"%k", m_key}}; // It comes last, so that no mark within a key is replaced.
        for (const auto& [mark, meaning] : marks)
            boost::replace_all(pattern, mark, meaning);
        return pattern;
    }

    template <typename T>
    void Print(const char* conversion, T value)
    {
        const std::string format = '%' + m_format.precision + conversion;
        const size_t end = m_text.size();
        const auto length = static_cast<size_t>(std::snprintf(nullptr, 0, format.c_str(), value));
        m_text.resize(end + length);
        std::snprintf(m_text.data() + end, length + 1, format.c_str(), value);
    }

    // Prints the row with the highest score. Of equal scores, the last wins.
    void PrintCategory(size_t step)
    {
        const double* scores = m_values.data() + step * m_rows;
        size_t best = 0;
        for (size_t row = 1; row < m_rows; ++row)
            best = scores[row] >= scores[best] ? row : best;
        if (m_labels.empty())
            Print("zu", best);
        else
            Print("s", m_labels[best % m_labels.size()].c_str());
    }

    std::string IndexOf(size_t row, bool hasLabels) const
    {
        std::string text;
        for (const size_t dimension : m_dimensions)
        {
            text += fmt::format("{}{}", text.empty() ? '[' : ',', row % dimension);
            if (hasLabels && dimension == m_labels.size())
                text += "=" + m_labels[row % dimension];
            row /= dimension;
        }
        return text;
    }

    void AddDense()
    {
        const bool isCategory = m_format.type == OutputFormat::Type::Category;
        const bool isByStep = m_format.hasLinePerSample;
        const size_t rows = isCategory ? 1 : m_rows;
        const std::string betweenLines = Filled(m_format.sampleSeparator);
        const std::string betweenElements = Filled(m_format.elementSeparator);
        for (size_t line = 0; line < (isByStep ? m_steps : rows); ++line)
        {
            m_text += line == 0 ? "" : betweenLines;
            if (!isByStep && !isCategory && m_dimensions.size() > 1)
                m_text += IndexOf(line, false) + "]\t";
            for (size_t i = 0; i < (isByStep ? rows : m_steps); ++i)
            {
                m_text += i == 0 ? "" : betweenElements;
                if (isCategory)
                    PrintCategory(isByStep ? line : i);
                else // Adding 0 drops the sign of a zero.
                    Print("f", m_values[isByStep ? line * m_rows + i : i * m_rows + line] + 0.0);
            }
        }
    }

    void AddSparse()
    {
        const bool isByRow = m_format.hasLinePerSample;
        const std::string separator = Filled(isByRow ? m_format.sampleSeparator : m_format.elementSeparator);
        for (size_t i = 0, printed = 0; i < m_values.size(); ++i)
        {
            const size_t row = isByRow ? i / m_steps : i % m_rows;
            const size_t step = isByRow ? i % m_steps : i / m_rows;
            const double value = m_values[step * m_rows + row];
            if (value == 0)
                continue;
            m_text += printed++ == 0 ? "" : separator;
            if (value != 1)
                Print("f", value);
            m_text += IndexOf(row, true) + (m_steps > 1 ? fmt::format(";{}]", step) : "]");
        }
    }

    cntk::Variable m_node;
    const OutputFormat& m_format;
    const std::vector<std::string>& m_labels;
    OutputFile m_file;

    // These describe the sequence that is being written.
    std::vector<size_t> m_dimensions;
    std::vector<double> m_values;
    size_t m_minibatch = 0, m_sequence = 0, m_rows = 0, m_steps = 0;
    std::string m_key;
    std::string m_text;
};

void WriteNodes(const WriteCommand& command, const Context& context, const Context::Heartbeat& heartbeat)
{
    const Network network = NetworkFor(command.pass, context);
    std::vector<cntk::Variable> nodes = NodesNamed(command.pass.nodes, network, network.outputs, context.log);
    for (cntk::Variable& node : nodes) // Language models score a sentence by writing this sum for its minibatch.
        if (OperationOf(node, network) == "ClassBasedCrossEntropyWithSoftmax")
            node = ReduceSum(node, cntk::Axis::AllAxes(), node.Name());
    if (nodes.empty())
        throw std::runtime_error("the network has no output node: name some with outputNodeNames");
    const std::optional<Setting>& labelFile = command.format.labelFile;
    const std::vector<std::string> labels = labelFile ? LabelsIn(*labelFile) : std::vector<std::string>();
    const std::vector<std::string> noLabels;
    const cntk::FunctionPtr graph = Combine(nodes);
    ConfigReader reader(command.pass.reader, context.options.device);
    reader.BeginEpoch(graph->Arguments(), 0, command.pass.epochSize);

    std::list<NodeWriter> writers;
    for (const cntk::Variable& node : nodes)
    {
        const cntk::NDShape shape = node.Shape().AppendShape({1});
        const bool fits = command.format.type != OutputFormat::Type::Category || labels.size() == shape[0] ||
                          (!shape.HasUnboundDimension() && labels.size() == shape.TotalSize());
        if (labelFile && !fits)
            context.log.Warn(labelFile->Where(), fmt::format("these {} labels do not fit '{}', so it gets indices",
                                                             labels.size(), Narrow(node.Name())));
        writers.emplace_back(node, command, fits ? labels : noLabels);
    }

    size_t samples = 0;
    for (size_t count = 0; const cntk::EpochMinibatch* minibatch = reader.Next(command.pass.minibatchSize); ++count)
    {
        std::unordered_map<cntk::Variable, cntk::ValuePtr> outputs;
        for (const cntk::Variable& node : nodes)
            outputs[node] = nullptr;
        graph->Evaluate(minibatch->Values(), outputs, context.options.device);
        const std::vector<std::wstring> keys = command.format.hasKeys && !minibatch->inputs.empty()
                                                   ? cntk::SequenceKeys(minibatch->inputs.begin()->second)
                                                   : std::vector<std::wstring>();
        auto node = nodes.begin();
        for (NodeWriter& writer : writers)
            writer.Add(outputs[*node++], count, keys);
        if (command.outputPath == "-")
            std::putchar('\n');
        samples += minibatch->Samples();
        heartbeat();
    }
    std::ranges::for_each(writers, &NodeWriter::Finish);
    context.log.Line("Written to {}*", command.outputPath.string());
    context.log.Line("Total Samples Evaluated = {}", samples);
}
} // namespace

void Run(const WriteCommand& command, const Context& context)
{
    const auto write = !command.tagOutputs.empty()  ? WriteTags
                       : command.htkOutputs.empty() ? WriteNodes
                                                    : WriteHtkFiles;
    context.RunOnMain([&](const Context::Heartbeat& heartbeat) { write(command, context, heartbeat); });
}
} // namespace lockstep::brainscript
