// Loading the models that BrainScript jobs saved.
#include "V1Writer.h"

using namespace support;
using namespace v1writer;
using namespace std::string_literals;

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size); // NOLINT(readability-identifier-naming)

namespace
{
FunctionPtr Loaded(const std::string& bytes)
{
    return Function::Load(bytes.data(), bytes.size(), Cpu);
}

// Feeds one sequence to each input that the node needs.
Numbers NodeValue(const FunctionPtr& model, const std::wstring& node, const std::map<std::wstring, Numbers>& inputs)
{
    const FunctionPtr function = AsComposite(model->FindByName(node));
    Feed feed;
    for (const Variable& input : function->Arguments())
    {
        const Numbers& numbers = inputs.at(input.Name());
        const NDShape shape = input.Shape().AppendShape({numbers.size() / input.Shape().TotalSize(), 1});
        feed[input] = std::make_shared<Value>(ViewOf(input.GetDataType(), shape, numbers));
    }
    return NumbersOf(Evaluate(function, feed)->Data());
}

ModelFile Classifier(size_t version, bool isDouble = false)
{
    ModelFile model(version, isDouble);
    model.Input(u"x", {2}).Input(u"y", {2});
    model.Node(u"mean", u"Mean", {u"x"}, Raw(true) + model.Matrix(2, {1, 1}));
    model.Node(u"scale", u"InvStdDev", {u"x"}, Raw(true) + model.Matrix(2, {2, 0.5}));
    model.Node(u"normal", u"PerDimMeanVarNormalization", {u"x", u"mean", u"scale"});
    const std::string seed = version == 16 ? Raw(5U, size_t{0}) : version > 16 ? Raw(size_t{5}, size_t{0}) : "";
    model.Node(u"dropped", u"Dropout", {u"normal"}, seed);
    model.Parameter(u"W\U0001F600", {2, 2}, {1, 2, 3, 4}, 0.5F).Parameter(u"b", {2, 1}, {0, -1}, 0);
    model.Node(u"product", u"Times", {u"W\U0001F600", u"dropped"}, model.Product());
    model.Node(u"z", u"Plus", {u"product", u"b"});
    return model.Node(u"ce", u"CrossEntropyWithSoftmax", {u"y", u"z"});
}

// The model's output z is the last step of s, where s(t) = x(t) + 2 * s(t - 1).
ModelFile Recurrent(size_t version)
{
    ModelFile model(version);
    model.Input(u"x", {1}).Parameter(u"H", {1, 1}, {2});
    model.Node(u"before", u"PastValue", {u"s"}, Raw(1) + Shape({1}) + model.Number(0.5));
    model.Node(u"product", u"Times", {u"H", u"before"}, model.Product()).Node(u"s", u"Plus", {u"x", u"product"});
    model.Node(u"zero", u"Minus", {u"s", u"s"});
    model.Node(u"isLast", u"FutureValue", {u"zero"}, Raw(1) + Shape({1}) + model.Number(1));
    model.Node(u"where", u"Where", {u"isLast"}, version >= 11 ? Text(u"WhereNodeAxis") : "");
    return model.Node(u"index", u"PackedIndex", {u"s", u"where"}).Node(u"z", u"GatherPacked", {u"index", u"s"});
}

ModelFile Convolutional(size_t version, int layout = 1)
{
    ModelFile model(version);
    model.Input(u"x", {3, 2, 1}).Parameter(u"kernel", {2, 2}, {1, 1, 1, -1});
    model.Node(u"maps", u"Convolution", {u"kernel", u"x"},
               model.Window({2, 1, 1}, {1, 1, 1}, "\0"s, 0, layout) + Raw(false) + (version >= 18 ? Shape({1}) : ""));
    model.Parameter(u"scale", {2, 1}, {1, 2}).Parameter(u"bias", {2, 1}, {0, 1}).Parameter(u"mean", {2, 1}, {1, 0}, 0);
    model.Parameter(u"spread", {2, 1}, version < 13 ? Numbers{0.5, 1} : Numbers{4, 1}, 0);
    ModelFile::Names inputs{u"maps", u"scale", u"bias", u"mean", u"spread"};
    if (version >= 19)
    {
        model.Parameter(u"count", {1}, {8}, 0);
        inputs.emplace_back(u"count");
    }
    model.Node(u"normal", u"BatchNormalization", inputs,
               Raw(true, 0.0, 0.0, 1) + (version == 19 ? Raw(false) : Raw(size_t{8})) + Raw(1e-9, true));
    model.Node(u"pooled", u"Pooling", {u"normal"}, model.Window({2, 2, 1}, {2, 2, 1}, "\0"s, 1));
    return model.Parameter(u"W", {1, 2}, {10, 1}).Node(u"z", u"Times", {u"W", u"pooled"}, model.Product());
}
} // namespace

BOOST_AUTO_TEST_SUITE(V1ModelTests)

BOOST_AUTO_TEST_CASE(EveryVersionOfAClassifierComputesTheSame)
{
    for (size_t version = 1; version <= 31; ++version)
        BOOST_TEST_CONTEXT("version " << version)
        {
            const bool isDouble = version % 2 == 0;
            const FunctionPtr model = Loaded(Classifier(version, isDouble).Bytes({u"ce"}, {u"z"}));
            BOOST_TEST(NodeValue(model, L"z", {{L"x", {2, 3}}}) == (Numbers{5, 7}));
            BOOST_TEST(RelativeError(NodeValue(model, L"ce", {{L"x", {2, 3}}, {L"y", {1, 0}}}),
                                     {std::log(1 + std::exp(2.0))}) < 1e-6);
            BOOST_TEST_REQUIRE(model->Parameters().size() == 1);
            BOOST_TEST((model->Parameters()[0].Name() == L"W\U0001F600"));
            BOOST_TEST((model->Parameters()[0].GetDataType() == (isDouble ? DataType::Double : DataType::Float)));
        }
}

BOOST_AUTO_TEST_CASE(TheRootsAreSortedAndTheRolesSurviveASave)
{
    const TemporaryFile file(Classifier(31).Bytes({u"ce"}, {u"z"}), "model.dnn");
    const FunctionPtr loaded = Function::Load(file.Path(), Cpu);
    std::vector<unsigned char> saved;
    loaded->Save(saved);
    const FunctionPtr model = Loaded({saved.begin(), saved.end()});
    std::wstring names;
    for (const Variable& output : model->Outputs())
        names += output.Name() + L" ";
    BOOST_TEST((names == L"ce mean scale z "));
    const auto roles = model->RootFunction()->GetCustomAttributes()[L"brainScript"].Value<Dictionary>();
    BOOST_TEST((roles[L"criterion"].Value<std::vector<DictionaryValue>>().at(0) == L"ce"));
    BOOST_TEST(roles[L"learningRateMultipliers"].Value<Dictionary>()[L"W\U0001F600"].Value<double>() == 0.5);

    model->Parameters()[0].Value()->SetValue(0.0F);
    model->Restore(file.Path());
    BOOST_TEST(NumbersOf(model->Parameters()[0].Value()) == (Numbers{1, 2, 3, 4}));
    BOOST_TEST(Throws("use Function::Load", [&] { Dictionary::Load(file.Path()); }));
}

BOOST_AUTO_TEST_CASE(RecurrencesAndSelections)
{
    for (const size_t version : {4, 11, 31})
        BOOST_TEST(NodeValue(Loaded(Recurrent(version).Bytes()), L"z", {{L"x", {1, 2, 3}}}) == Numbers{15});
}

BOOST_AUTO_TEST_CASE(ImagesWithMatricesForKernels)
{
    // The convolution's two feature maps are {3, 6, 8, 6} and {-1, -2, 2, 0}.
    for (const size_t version : {6, 12, 13, 18, 19, 20, 21, 23, 31})
        BOOST_TEST(RelativeError(NodeValue(Loaded(Convolutional(version).Bytes()), L"z", {{L"x", {1, 2, 4, 5, 3, 3}}}),
                                 {10 * 3.5 + 5}) < 1e-6);
    BOOST_TEST(Throws("'maps': the image layout 'legacy'", [] { Loaded(Convolutional(31, 0).Bytes()); }));
}

BOOST_AUTO_TEST_CASE(NodesThatMoveElements)
{
    const auto value = [](const std::u16string& operation, const ModelFile::Names& inputs, const std::string& fields,
                          size_t version = 31) {
        ModelFile model(version);
        model.Input(u"x", {2, 2}).Parameter(u"low", {1, 1}, {2}).Parameter(u"high", {1}, {3});
        return NodeValue(Loaded(model.Node(u"z", operation, inputs, fields).Bytes()), L"z", {{L"x", {1, 2, 3, 4}}});
    };
    BOOST_TEST(value(u"TransposeDimensions", {u"x"}, Raw(1, 2)) == (Numbers{1, 3, 2, 4}));
    BOOST_TEST(value(u"Slice", {u"x"}, Raw(1, 1L, 1L, 2, 1)) == (Numbers{3, 4}));
    BOOST_TEST(value(u"RowSlice", {u"x"}, Raw(-1L, 1L, 1), 10) == (Numbers{2, 4}));
    BOOST_TEST(value(u"ReduceElements", {u"x"}, Raw(1, 2) + Text(u"Max") + Raw(true)) == (Numbers{3, 4}));
    BOOST_TEST(value(u"ReduceElements", {u"x"}, Raw(0) + Text(u"Plus"), 10) == Numbers{10});
    BOOST_TEST(value(u"Reshape", {u"x"}, Raw(0, 0) + Shape({0, 1})) == (Numbers{1, 2, 3, 4}));
    BOOST_TEST(value(u"RowStack", {u"x", u"x"}, Raw(1)) == (Numbers{1, 2, 1, 2, 3, 4, 3, 4}));
    BOOST_TEST(value(u"RowRepeat", {u"x"}, Raw(2L)) == (Numbers{1, 2, 3, 4, 1, 2, 3, 4}));
    BOOST_TEST(value(u"Clip", {u"low", u"high", u"x"}, "") == (Numbers{2, 2, 3, 3}));
    BOOST_TEST(value(u"ClassificationError", {u"x", u"x", u"low"}, "") == Numbers{0});
    BOOST_TEST(value(u"SumColumnElements", {u"x"}, "") == Numbers{10});
}

BOOST_AUTO_TEST_CASE(WhatIsWrongIsNamed)
{
    const auto refuses = [](const std::string& cause, const ModelFile& model) {
        return Throws<std::runtime_error>(cause, [&] { Loaded(model.Bytes()); });
    };
    BOOST_TEST(
        refuses("'odd': the V1 operation 'GMMLogLikelihood'", Classifier(31).Node(u"odd", u"GMMLogLikelihood", {})));
    BOOST_TEST(refuses("version 32", Classifier(32)));
    BOOST_TEST(refuses("'absent', which it does not have", Classifier(31).Node(u"z", u"Tanh", {u"absent"})));
    BOOST_TEST(refuses("without a delay", Classifier(31).Node(u"z", u"Tanh", {u"z"})));
    BOOST_TEST(refuses("needs more than 1 inputs", Classifier(31).Node(u"ce", u"Logistic", {u"z"})));
    BOOST_TEST(refuses("had been computed", Classifier(31).Node(u"mean", u"Mean", {u"x"}, Raw(false))));
    const std::string matrix = Raw(1.0F) + Shape({1}) + "d" + Text(u"BMAT") + Raw(size_t{4}) + Text(u"") + Raw(0);
    for (const auto& [rows, columns] : {std::pair{1UL << 62, 4UL}, std::pair{4UL, 1UL << 62}})
        BOOST_TEST(refuses("truncated or corrupt",
                           Classifier(31).Node(u"b", u"LearnableParameter", {}, matrix + Raw(rows, columns))));
}

BOOST_AUTO_TEST_CASE(DamageIsRefusedOrHarmless)
{
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): the same damage in every run
    for (const std::string& bytes : {Classifier(31).Bytes(), Recurrent(31).Bytes(), Convolutional(12).Bytes()})
    {
        for (size_t size = 1; size < bytes.size(); size += 3)
            BOOST_CHECK_THROW(Loaded(bytes.substr(0, size)), std::runtime_error);
        for (size_t place = 0; place < bytes.size(); ++place)
        {
            std::string damaged = bytes;
            damaged[place] = static_cast<char>(random() % 2 == 0 ? random() : damaged[place] + 1);
            BOOST_CHECK_NO_THROW(
                LLVMFuzzerTestOneInput(reinterpret_cast<const unsigned char*>(damaged.data()), damaged.size()));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
