// Exports the operator table and further models. If the program is given a folder after "--", the files stay there
// with our results, and Tests/Onnx/operators.py runs them in ONNX Runtime.
#include "Cells.h"
#include "Onnx/Recording.h"
#include "OperatorTable.h"
#include "V1Writer.h"

#include <Lockstep/Layers.h>
#include <Lockstep/TransformerOperators.h>

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <map>

using namespace support;

namespace
{
constexpr size_t AnySize = NDShape::FreeDimension;

class ExportFolder
{
public:
    std::filesystem::path operator/(const std::string& name) const
    {
        const auto& suite = boost::unit_test::framework::master_test_suite();
        return suite.argc > 1 ? std::filesystem::path(suite.argv[1]) / name : Scratch(name);
    }

    std::filesystem::path Scratch(const std::string& name) const
    {
        return std::filesystem::path(m_file.Path()).replace_filename(name);
    }

    void Export(const FunctionPtr& model, const std::string& name, bool externalWeights = false) const
    {
        model->Save((*this / (name + ".onnx")).wstring(), ModelFormat::ONNX, externalWeights);
    }

    void ExportWithRuns(const FunctionPtr& model, const std::string& name, bool externalWeights = false) const
    {
        BOOST_TEST_CONTEXT(name)
        {
            Export(model, name, externalWeights);
            recording::RecordRandomRuns(model, *this / (name + ".runs"));
            BOOST_TEST(file_size(*this / (name + ".onnx")) > 0U);
        }
    }

private:
    TemporaryFile m_file{""};
};

Variable InputOfSteps(const NDShape& shape, const std::wstring& name = L"x")
{
    return InputVariable(shape, DataType::Float, name);
}

Variable BatchInput(const NDShape& shape, const std::wstring& name = L"x")
{
    return InputVariable(shape, DataType::Float, name, {Axis::DefaultBatchAxis()});
}

Variable OtherSequenceInput(const NDShape& shape)
{
    return InputVariable(shape, DataType::Float, L"source", {Axis(L"source"), Axis::DefaultBatchAxis()});
}

Variable RandomWeights(const NDShape& shape)
{
    return Parameter(ViewOf(DataType::Float, shape, RandomNumbers(shape.TotalSize(), shape.TotalSize())));
}

FunctionPtr WindowsOfAnySize(const Variable& x)
{
    using enum PoolingType;
    const std::vector same{true, true, false};
    const Variable kernel = RandomWeights({3, 4, 2, 3});
    const Variable pooled = Pooling(x, Max, {3, 3}, {2, 2}, same);
    const Variable maps = Convolution(kernel, x, {2, 1, 2}, {true}, same);
    const Constant mean({3}, 0.25F);
    const Constant variance({3}, 0.5F);
    return Combine(
        {maps, Convolution(kernel, x, {4, 3, 2}, {true}, same),
         ConvolutionTranspose(kernel, maps, {2, 2, 2}, {true}, same),
         BatchNormalization(maps, RandomWeights({3}), RandomWeights({3}), mean, variance, Constant::Scalar(9.0F), true),
         pooled, Unpooling(pooled, x, Max, {3, 3}, {2, 2}, same), Pooling(x, Max, {2, 5}, {5, 4}, same),
         Pooling(x, Average, {5, 5}, {4, 3}, same), Pooling(x, Average, {3, 3}, {2, 3}, {false}, true),
         Pooling(x, Average, {3, 3}, {3, 3}, same, false, true), Pooling(x, Average, NDShape::Unknown()),
         Pooling(x, Max, NDShape::Unknown()), Crop(x, pooled, 1, 2), DepthToSpace(Splice({x, x}, Axis(2)), 2),
         ROIPooling(x, Constant(ViewOf(DataType::Float, {4, 2}, {0, 1, 6, 7, 2, 2, 8, 4})), Max, {3, 2}, 1)});
}

FunctionPtr ShapesOfAnySize(const Variable& x)
{
    const Variable other = Transpose(x, {Axis(2), Axis(0), Axis(1)});
    return Combine({other, Reshape(x, {NDShape::InferredDimension}), Reshape(other, {1, 3}, Axis(1), Axis(2)),
                    Slice(x, {Axis(1), Axis(2)}, {1, -4}, {-2, 0}, std::vector{2, -3}),
                    Splice({x, RandomWeights({2}), ReduceMax(x, Axis(1))}, Axis(0)),
                    Pad(x, PaddingMode::REFLECTPAD, {0, 2, 1}, {1, 0, 3}), Squeeze(ReduceMean(x, Axis(1))), Softmax(x),
                    Softmax(x, Axis(1)), Hardmax(x), Argmin(x, Axis::AllStaticAxes()), ReduceLogSum(x, Axis(2)),
                    TopK(other, 2)->Outputs()[1], Times(RandomWeights({4, 3}), x), Times(x, other, 2),
                    GatherOp(Constant({2}, 3.0F), x), OnesLike(x), GELU(x), Layers::LayerNorm()(x)});
}

FunctionPtr LoopOverImagesOfAnySize()
{
    const Variable x = InputOfSteps({AnySize, AnySize, 2});
    const Variable kernel = RandomWeights({3, 3, 2, 2});
    return Loop(x.Shape(), [&](const Variable& before) { return Tanh(x + Convolution(kernel, before, {1, 1, 2})); });
}

// Both look at the steps of the loop's own state, one of them against its direction.
FunctionPtr LoopThatKnowsItsEnds()
{
    const Variable x = InputOfSteps({2});
    return Loop({2}, [&](const Variable& before) {
        return Tanh(x + before + Sequence::IsFirst(before) - Sequence::StepIndex(before));
    });
}

FunctionPtr Translation()
{
    const Variable memory = Layers::TransformerBlock(2)(Layers::SinusoidalPositions()(OtherSequenceInput({8})));
    const Variable words = InputVariable({11}, true, DataType::Float, L"target");
    const Variable embedded = Layers::LearnedPositions(7)(Layers::Embedding(8)(words));
    return Softmax(Layers::Dense(11)(Layers::TransformerBlock(2, {.causal = true, .memory = memory})(embedded)),
                   L"next");
}

FunctionPtr RecurrentLayers()
{
    const Variable x = InputOfSteps({3});
    return Combine({Layers::LSTM(4)(x), Layers::LSTM(4, {.goBackwards = true, .initialState = 0.5})(x),
                    Layers::LSTM(2, {.cellSize = 3, .usePeepholes = true})(x), Layers::GRU(4, {.goBackwards = true})(x),
                    OptimizedRNNStack(x, RandomWeights({2, 90}), 2, 2, true, L"gru"),
                    OptimizedRNNStack(x, RandomWeights({2, 56}), 2, 1, true, L"lstm"),
                    OptimizedRNNStack(Sequence::Last(x), RandomWeights({2, 7}), 2, 1, false, L"rnnReLU")});
}

FunctionPtr PlainCells()
{
    const FunctionPtr model = Layers::Sequential(
        {Layers::LSTM(4, {.goBackwards = true, .trainInitialState = true}), Layers::GRU(3, {.goBackwards = true}),
         Layers::LSTM(5, {.separateGates = true}), Layers::GRU(2, {.trainInitialState = true})})(InputOfSteps({3}));
    size_t seed = 0;
    for (Parameter& parameter : model->Parameters()) // Biases and initial states would otherwise be zero.
        parameter.SetValue(
            ViewOf(DataType::Float, parameter.Shape(), RandomNumbers(parameter.Shape().TotalSize(), ++seed)));
    return model;
}

FunctionPtr SelectionsOfSteps()
{
    const Variable x = InputOfSteps({2});
    const Variable counts =
        ElementTimes(Slice(x, {Axis(0)}, {0}, {1}), Constant::Scalar(1.5F)) + Constant::Scalar(0.75F);
    return Combine({Sequence::Slice(x, 1, -1), Sequence::Slice(x, -2, 0), Sequence::Slice(x, 1, 2),
                    Sequence::Gather(x, counts, L"gathered"),
                    Sequence::Scatter(Sequence::Slice(x, 0, 1), Sequence::IsLast(x)),
                    ToSequenceLike(Sequence::Unpack(Tanh(x), 0, true), x)});
}

FunctionPtr AcrossTheBatch()
{
    const Variable x = BatchInput({3});
    return Combine({ReduceMean(x, Axis::DefaultBatchAxis()), Argmax(x, Axis::DefaultBatchAxis()), EyeLike(x, false),
                    ToBatch(Tanh(UnpackBatch(x))) + x});
}

// None of these has a translation of its own.
FunctionPtr LoweredOperators()
{
    const Variable x = InputOfSteps({4});
    const Variable chance = Sigmoid(x);
    return Combine({CosineDistance(x, RandomWeights({4})), WeightedBinaryCrossEntropy(chance, Round(chance), Exp(x)),
                    RandomSampleInclusionFrequency(Exp(RandomWeights({6})), 3, false)});
}

FunctionPtr WithAwkwardNames()
{
    const Variable x = InputOfSteps({2}, L"lengths");
    const Variable sum = Plus(x, InputOfSteps({2}, L"lengths"), L"y");
    return Combine(
        {sum, x, Tanh(sum, L"y"), Sigmoid(sum, L"y_2"), Exp(sum), RandomWeights({2}), Alias(sum, L"grün / 1")});
}
} // namespace

BOOST_FIXTURE_TEST_SUITE(OnnxExportTests, ExportFolder)

BOOST_AUTO_TEST_CASE(EveryCaseOfTheTableIsExportedOrRefused)
{
    const std::map<std::string, std::string> refusals{
        {"cosines", "CosDistanceWithNegativeSamples '"}, {"draws", "it draws random numbers"},
        {"ranking", "it compares the samples"},          {"ctc", "ForwardBackward '"},
        {"ctc_with_a_delay", "ForwardBackward '"},       {"edit_distance", "EditDistanceError '"}};
    for (const OperatorCase& operatorCase : OperatorTable())
        for (const DataType type : {DataType::Float, DataType::Double})
        {
            const std::string name = operatorCase.name + std::string(type == DataType::Float ? "" : "-double");
            BOOST_TEST_INFO_SCOPE(name);
            Leaves leaves(type, Cpu);
            const FunctionPtr model = operatorCase.build(leaves);
            if (const auto refusal = refusals.find(operatorCase.name); refusal != refusals.end())
            {
                BOOST_TEST(Throws<std::invalid_argument>(refusal->second, [&] { Export(model, name); }));
                BOOST_TEST(!exists(*this / (name + ".onnx")));
                continue;
            }
            BOOST_TEST(Throws("", [&] { Export(model, name); }).message().str() == "nothing was thrown");
            recording::Record(model, leaves.GetFeed(), *this / (name + ".runs"));
        }
}

BOOST_AUTO_TEST_CASE(FreeDimensionsStayFree)
{
    ExportWithRuns(WindowsOfAnySize(BatchInput({AnySize, AnySize, 2})), "free_windows");
    ExportWithRuns(WindowsOfAnySize(InputOfSteps({AnySize, AnySize, 2})), "free_windows_of_steps");
    ExportWithRuns(ShapesOfAnySize(InputOfSteps({3, AnySize, AnySize})), "free_shapes");
    ExportWithRuns(LoopOverImagesOfAnySize(), "free_state");
}

BOOST_AUTO_TEST_CASE(SequenceModels)
{
    ExportWithRuns(Translation(), "translation");
    ExportWithRuns(RecurrentLayers(), "recurrent_layers");
    ExportWithRuns(PlainCells(), "plain_cells");
    ExportWithRuns(LoopThatKnowsItsEnds(), "loop_that_knows_its_ends");
    ExportWithRuns(SelectionsOfSteps(), "selections");
    ExportWithRuns(Convolution(RandomWeights({5, 2, 3}), InputOfSteps({2}), {4, 2}, {true}, {true}, {1}, 1, 1, 0, true),
                   "windows_that_move_with_the_longest");
    ExportWithRuns(Times(RandomWeights({4, 5}),
                         OneHotOp(ElementTimes(InputOfSteps({2}), Constant::Scalar(7.0F)), 5, true, Axis(0))),
                   "lookup");
}

BOOST_AUTO_TEST_CASE(ProductsWithOneHotVectors)
{
    const auto words = [](const NDShape& shape) {
        return OneHotOp(ElementTimes(InputOfSteps(shape), Constant::Scalar(7.0F)), 5, true, Axis(0));
    };
    ExportWithRuns(Layers::Dense(4)(words({1})), "lookup_by_dense_layer");
    ExportWithRuns(Layers::Embedding(4)(Reshape(words({1}), {5})), "lookup_after_reshape");
    ExportWithRuns(TransposeTimes(RandomWeights({5, 4}), words({2})), "lookup_in_transposed_table");
    ExportWithRuns(Times(RandomWeights({4, 2, 15}), Reshape(words({3, 2}), {15, 2}), 2), "lookup_of_several_words");
    ExportWithRuns(Times(RandomWeights({4, 2}), Reshape(words({2}), {2, 5})), "product_with_parts_of_words");
}

BOOST_AUTO_TEST_CASE(AModelFromAV1File)
{
    using v1writer::Raw;
    v1writer::ModelFile file(23);
    const auto delayBy = [&](double initial) { return Raw(1) + v1writer::Shape({2}) + file.Number(initial); };
    file.Input(u"x", {2}).Input(u"y", {2}).Parameter(u"H", {2, 2}, {0.5, -0.25, 0.75, 0.125});
    file.Node(u"before", u"PastValue", {u"s"}, delayBy(0.5))
        .Node(u"product", u"Times", {u"H", u"before"}, file.Product());
    file.Node(u"s", u"Plus", {u"x", u"product"}).Node(u"ce", u"CrossEntropyWithSoftmax", {u"y", u"s"});
    file.Node(u"errs", u"ClassificationError", {u"y", u"s"}).Node(u"se", u"SquareError", {u"y", u"s"});
    const std::string bytes = file.Bytes({u"ce"}, {u"s"});
    ExportWithRuns(Function::Load(bytes.data(), bytes.size(), Cpu), "v1");
}

BOOST_AUTO_TEST_CASE(PortsOfEveryKind)
{
    ExportWithRuns(AcrossTheBatch(), "across_the_batch");
    ExportWithRuns(LoweredOperators(), "lowered_operators");
    ExportWithRuns(WithAwkwardNames(), "awkward_names");
    ExportWithRuns(Tanh(InputVariable({3, 2}, DataType::Double, L"x", {})), "without_axes");
}

BOOST_AUTO_TEST_CASE(WeightsGoIntoAFileOfTheirOwnOnRequest)
{
    const FunctionPtr model = Layers::Dense(700)(Layers::Dense(400)(BatchInput({3})));
    ExportWithRuns(model, "external_weights", true);
    BOOST_TEST(file_size(*this / "external_weights.onnx") < 2000U);
    BOOST_TEST(file_size(*this / "external_weights.onnx.data") > sizeof(float) * 700 * 400);
}

BOOST_AUTO_TEST_CASE(TheOldModelIsGoneBeforeItsWeightsAreReplaced)
{
    const std::filesystem::path path = Scratch("twice.onnx");
    const auto save = [&](const std::filesystem::path& to) {
        Layers::Dense(2)(BatchInput({3}))->Save(to.wstring(), ModelFormat::ONNX, true);
    };
    save(path);
    const int watch = inotify_init1(IN_NONBLOCK);
    BOOST_REQUIRE(inotify_add_watch(watch, path.parent_path().c_str(), IN_MOVE | IN_DELETE) >= 0);
    save(path);
    alignas(inotify_event) std::array<char, 4096> events{};
    const ssize_t size = read(watch, events.data(), events.size());
    close(watch);
    std::string steps;
    for (const char* next = events.data(); next < events.data() + size;)
    {
        const auto* event = reinterpret_cast<const inotify_event*>(next);
        if (const std::string name = next + sizeof(inotify_event); name.starts_with("twice"))
            steps += ((event->mask & IN_MOVED_TO) != 0 ? " +" : " -") + name;
        next += sizeof(inotify_event) + event->len;
    }
    BOOST_TEST(steps == " -twice.onnx +twice.onnx.data +twice.onnx");

    create_symlink(path, Scratch("link.onnx"));
    BOOST_TEST(Throws("must be a regular file", [&] { save(Scratch("link.onnx")); }));
}

BOOST_AUTO_TEST_CASE(AFailureLeavesTheOldFile)
{
    const std::filesystem::path path = Scratch("old.onnx");
    const auto save = [&](const FunctionPtr& model) { model->Save(path.wstring(), ModelFormat::ONNX, true); };
    std::ofstream(path) << "old";
    const Variable x = BatchInput({2});
    BOOST_TEST(Throws("cannot export Assign 'update' to ONNX: it changes a parameter",
                      [&] { save(x + Assign(RandomWeights({2}), Constant({2}, 1.0F), L"update")); }));
    BOOST_TEST(Throws("CosDistance 'angle' to ONNX: an operand has a free dimension", [&] {
        const Variable open = BatchInput({AnySize});
        save(CosineDistance(open, Tanh(open), L"angle"));
    }));
    BOOST_TEST(Throws("Placeholder", [&] { save(Tanh(PlaceholderVariable())); }));
    create_directory(Scratch("old.onnx.data"));
    BOOST_TEST(Throws("old.onnx.data", [&] { save(x + RandomWeights({2})); }));
    BOOST_TEST(file_size(path) == 3U);
}

BOOST_AUTO_TEST_CASE(WhatWouldGiveAWrongGraphIsRefused)
{
    const auto refuses = [&](const std::string& message, const FunctionPtr& model) {
        return Throws(message, [&] { model->Save(Scratch("refused.onnx").wstring(), ModelFormat::ONNX); });
    };
    const Variable x = InputOfSteps({2});
    const Variable image = InputOfSteps({AnySize, AnySize, 2});
    BOOST_TEST(refuses("Crop 'c' to ONNX", Crop(image, Pooling(image, PoolingType::Max, {3, 3}), L"c")));
    BOOST_TEST(refuses("ReduceElements 'a' to ONNX", Argmax(x, Axis::AllAxes(), L"a")));
    BOOST_TEST(refuses("PackedIndex 'i' to ONNX", Internal::PackedIndex(x, Sequence::StepIndex(x), L"i")));
    BOOST_TEST(refuses("OptimizedRNNStack 'r' to ONNX", Loop({2}, [&](const Variable& before) {
                           return OptimizedRNNStack(x + before, RandomWeights({12}), 2, 1, false, L"rnnTanh", L"r");
                       })));
    BOOST_TEST(
        refuses("in both directions", Loop({2}, [&](const Variable& before) { return x + FutureValue(before); })));
}

BOOST_AUTO_TEST_CASE(AVeryDeepModelNeedsNoDeepStack)
{
    Variable y = BatchInput({2});
    for (int layer = 0; layer < 10000; ++layer)
        y = Tanh(y);
    FunctionPtr(y)->Save(Scratch("deep.onnx").wstring(), ModelFormat::ONNX);
    BOOST_TEST(file_size(Scratch("deep.onnx")) > 100000U);
}

BOOST_AUTO_TEST_SUITE_END()
