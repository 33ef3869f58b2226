// Parameters and constants, with CNTK's initial values.
#include "BrainScript/Library/NodeLibrary.h"
#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numbers>
#include <sstream>

namespace lockstep::brainscript
{
namespace
{
constexpr size_t MaxParameterElements = size_t{1} << 34;

struct Matrix
{
    size_t rows = 0;
    size_t columns = 0;
    std::vector<double> values; // Column by column.
};

// Reads a matrix that has one row on each line.
Matrix ReadMatrix(const Call& call, const std::string& argument, std::istream& text)
{
    Matrix matrix;
    std::vector<double> byRows;
    std::string line;
    for (size_t number = 1; std::getline(text, line); ++number)
    {
        std::istringstream words(line.substr(number == 1 && line.starts_with("\xEF\xBB\xBF") ? 3 : 0));
        const size_t before = byRows.size();
        for (std::string word; words >> word;)
        {
            const char* end = word.data() + word.size();
            const auto parsed = std::from_chars(word.data() + (word[0] == '+' ? 1 : 0), end, byRows.emplace_back());
            if (parsed.ptr != end || parsed.ec != std::errc())
                call.Fail(argument, fmt::format("line {} has '{:.40}', which is not a number", number, word));
        }
        const size_t count = byRows.size() - before;
        if (count != 0 && matrix.rows++ == 0)
            matrix.columns = count;
        if (count != 0 && count != matrix.columns)
            call.Fail(argument,
                      fmt::format("line {} has {} numbers, but the first has {}", number, count, matrix.columns));
    }
    if (byRows.empty())
        call.Fail(argument, "there are no numbers in it");
    matrix.values.resize(byRows.size());
    for (size_t i = 0; i < byRows.size(); ++i)
        matrix.values[i % matrix.columns * matrix.rows + i / matrix.columns] = byRows[i];
    return matrix;
}

// Fills in the inferred dimensions of `shape` from a matrix, whose rows are the first axis and whose columns are the
// rest.
Dimensions ShapeFor(const Call& call, Dimensions shape, const Matrix& matrix)
{
    const std::string asked = fmt::format("{}", fmt::join(shape, " x "));
    if (ElementCount(shape) == 0)
    {
        shape.resize(std::max<size_t>(shape.size(), matrix.columns == 1 ? 1 : 2));
        shape[0] = shape[0] == 0 ? matrix.rows : shape[0];
        if (const auto open = std::ranges::find(shape, 0); open != shape.end())
        {
            *open = 1;
            *open = matrix.values.size() / std::max<size_t>(ElementCount(shape), 1);
        }
    }
    if (shape[0] != matrix.rows || ElementCount(shape) != matrix.values.size())
        call.Fail(fmt::format("{} rows of {} numbers do not fit the shape [{}]", matrix.rows, matrix.columns, asked));
    return shape;
}

cntk::Variable MakeFromInitializer(Operands& in)
{
    const Node& node = *in.node;
    if (ElementCount(node.shape) == 0)
        throw std::invalid_argument(
            fmt::format("nothing tells the open dimensions of [{}]", fmt::join(node.shape, " x ")));
    if (ElementCount(node.shape) > MaxParameterElements)
        throw std::invalid_argument("it has more than the limit of 2^34 elements");
    const cntk::ParameterInitializer& initializer =
        node.initializer.value(); // NOLINT(bugprone-unchecked-optional-access)
    if (node.learningRateMultiplier == 0 && initializer.Contains(L"value"))
        return cntk::Constant(node.shape, in.type, initializer[L"value"].Value<double>(), in.device, in.name);
    cntk::Parameter parameter(node.shape, in.type, initializer, in.device, in.name);
    const cntk::NDArrayViewPtr value = parameter.Value(); // An initializer that does not fit must throw here.
    if (node.learningRateMultiplier == 0)
        return cntk::Constant(value, in.name);
    return parameter;
}

void TakeValues(const Call& call, Node& node, Matrix matrix)
{
    node.shape = ShapeFor(call, node.shape, matrix);
    node.make = [values = std::move(matrix.values)](Operands& in) -> cntk::Variable {
        const cntk::NDArrayViewPtr view = ViewOf(values, in.node->shape, in.type, in.device);
        if (in.node->learningRateMultiplier == 0)
            return cntk::Constant(view, in.name);
        return cntk::Parameter(view, in.name);
    };
}

// The kind of initialization. Without `init`, it follows from which source of values is given.
std::string InitKindOf(const Call& call)
{
    if (std::string init = call.String("init"); !init.empty())
        return init;
    if (!call.String("initFromFilePath").empty())
        return "fromFile";
    if (call.Get("initValue") != Value(""))
        return "fromValue";
    return "uniform";
}

Value ParameterNode(const Call& call, const Dimensions& shape, int outputRank, int filterRank)
{
    Node* node = NewNode(call, "LearnableParameter", {}, MakeFromInitializer, Node::Form::Stored);
    node->shape = shape.empty() ? Dimensions{0} : shape;
    node->learningRateMultiplier = call.Number("learningRateMultiplier");
    if (!std::isfinite(node->learningRateMultiplier) || node->learningRateMultiplier < 0)
        call.Fail("learningRateMultiplier", "learningRateMultiplier must be 0 or more");

    const std::string init = InitKindOf(call);
    if (init == "zero")
        node->initializer = cntk::ConstantInitializer(0);
    else if (init == "fromValue" || init == "fixedValue")
        node->initializer = cntk::ConstantInitializer(call.Number(init == "fromValue" ? "initValue" : "value"));
    else if (init == "bilinear")
        node->initializer = cntk::BilinearInitializer(node->shape[0], node->shape[shape.size() > 1 ? 1 : 0]);
    else if (init == "fromLiteral")
    {
        std::istringstream literal(call.String("initFromLiteral"));
        TakeValues(call, *node, ReadMatrix(call, "initFromLiteral", literal));
    }
    else if (init == "fromFile")
    {
        node->valuesFile = PortablePath(call.String("initFromFilePath"));
        std::ifstream file(node->valuesFile);
        if (!file)
            call.Fail("initFromFilePath",
                      fmt::format("cannot read '{}': {}", node->valuesFile.string(), std::strerror(errno)));
        TakeValues(call, *node, ReadMatrix(call, "initFromFilePath", file));
    }
    else
    {
        const int given = call.Integer("randomSeed");
        const unsigned long seed = given < 0 ? Builder::Of(call).NextSeed() : static_cast<unsigned long>(given);
        node->initializer = InitializerOf(call, seed, outputRank, filterRank);
    }
    return node;
}

Node* FixedValueNode(const Call& call, double value, Dimensions shape)
{
    Node* node = NewNode(call, "LearnableParameter", {}, MakeFromInitializer, Node::Form::Stored);
    node->shape = std::move(shape);
    node->learningRateMultiplier = 0;
    node->initializer = cntk::ConstantInitializer(value);
    return node;
}
} // namespace

cntk::ParameterInitializer InitializerOf(const Call& call, unsigned long seed, int outputRank, int filterRank)
{
    using Ranked = cntk::ParameterInitializer (*)(double, int, int, unsigned long);
    static const std::map<std::string, Ranked> ranked{{"normal", cntk::NormalInitializer},
                                                      {"xavier", cntk::XavierInitializer},
                                                      {"glorotUniform", cntk::GlorotUniformInitializer},
                                                      {"glorotNormal", cntk::GlorotNormalInitializer},
                                                      {"heUniform", cntk::HeUniformInitializer},
                                                      {"heNormal", cntk::HeNormalInitializer}};
    const std::string init = call.String("init").empty() ? "uniform" : call.String("init");
    std::vector<std::string> names{"uniform", "uniform1", "gaussian", "TruncNormal"};
    for (const auto& [name, function] : ranked)
        names.push_back(name);
    if (std::ranges::count(names, init) == 0)
        call.Fail("init", fmt::format("there is no init '{}'{}", init, DidYouMean(init, names)));
    const double scale = call.Number("initValueScale");
    if (!std::isfinite(scale) || scale < 0)
        call.Fail("initValueScale", "initValueScale must be 0 or more");
    if (scale == 0)
        return cntk::ConstantInitializer(0);
    if (init == "uniform" || init == "uniform1")
        return cntk::UniformInitializer(init == "uniform" ? 0.05 * scale : scale, seed);
    if (init == "TruncNormal")
        return cntk::TruncatedNormalInitializer(scale, seed);
    if (init == "gaussian") // The standard deviation is 0.2 / sqrt(fan-in).
        return cntk::HeNormalInitializer(scale * 0.2 / std::numbers::sqrt2, outputRank, filterRank, seed);
    return ranked.at(init)(scale, outputRank, filterRank, seed);
}

Node* ConstantNode(const Call& call, double value, Dimensions shape)
{
    Node* node = FixedValueNode(call, value, std::move(shape));
    node->name += ".constant";
    node->tags.clear();
    return node;
}

void DefineParameters(Builder& builder)
{
    const std::string settings =
        "learningRateMultiplier = 1, init = '', initValueScale = 1, value = 0, initValue = '', "
        "initFromFilePath = '', initFromLiteral = '', initOnCPUOnly = true, randomSeed = -1)";
    builder.DefineNode("Parameter(outputDim, inputDim, " + settings, [](Call& call) {
        Dimensions shape = call.Sizes("outputDim");
        std::ranges::copy(call.Sizes("inputDim"), std::back_inserter(shape));
        return ParameterNode(call, shape, 1, 0);
    });
    builder.DefineNode("ParameterTensor(dims, initFilterRank = 0, initOutputRank = 1, " + settings, [](Call& call) {
        const Dimensions shape = call.Sizes("dims");
        return ParameterNode(call, shape, call.Integer("initOutputRank"),
                             static_cast<int>(call.Size("initFilterRank")));
    });
    builder.DefineNode("Constant(val, rows = 1, cols = 1)", [](Call& call) {
        return FixedValueNode(call, call.Number("val"), {call.Size("rows"), call.Size("cols")});
    });
    builder.DefineNode("ConstantTensor(val, dims)",
                       [](Call& call) { return FixedValueNode(call, call.Number("val"), call.Sizes("dims")); });
}
} // namespace lockstep::brainscript
