// Runs in a library that has every Absent.cpp in place of its folder, whatever this build has. Linking it shows that
// nothing else needs the optional parts.
#define BOOST_TEST_MODULE LeftOut
#include "Lockstep/DataFiles.h"
#include "Support.h"

#include <cstdlib>

using namespace support;

namespace
{
const auto WithoutImages = "Lockstep was built without images: install the packages libjpeg-dev,";
const auto WithoutGloo = "without Gloo: install the package libgloo-dev, and build Lockstep with -DLOCKSTEP_GLOO=ON";
const auto WithoutOnnx = "without ONNX: install the package libonnx-dev, and build Lockstep with -DLOCKSTEP_ONNX=ON";
} // namespace

BOOST_AUTO_TEST_CASE(Images)
{
    const TemporaryFile map("one.png\t0\n", "one.map");
    for (const auto describe : {ImageDeserializer, Base64ImageDeserializer})
        BOOST_TEST(Throws<std::runtime_error>(WithoutImages, [&] {
            CreateCompositeMinibatchSource(MinibatchSourceConfig({describe(map.Path(), L"y", 1, L"x", {})}));
        }));
    BOOST_TEST((InspectDataFile(map.Path()).fault.find(L"-DLOCKSTEP_IMAGES=ON") != std::wstring::npos));

    Internal::TensorBoardFileWriter writer(map.Path() + L".events");
    const auto image = std::make_shared<NDArrayView>(0.0F, NDShape{1, 1, 1, 1}, DeviceDescriptor::CPUDevice());
    BOOST_TEST(Throws<std::runtime_error>(WithoutImages, [&] { writer.WriteImage(L"image", image, 0); }));
}

BOOST_AUTO_TEST_CASE(Onnx)
{
    const FunctionPtr model = Tanh(InputVariable({1}, DataType::Float));
    const TemporaryFile file("", "model.onnx");
    BOOST_TEST(Throws<std::runtime_error>(WithoutOnnx, [&] { model->Save(file.Path(), ModelFormat::ONNX); }));
    BOOST_TEST(Throws<std::runtime_error>(
        WithoutOnnx, [&] { Function::Load(file.Path(), DeviceDescriptor::CPUDevice(), ModelFormat::ONNX); }));
}

BOOST_AUTO_TEST_CASE(Gloo)
{
    BOOST_TEST(Throws<std::runtime_error>(WithoutGloo, [] { InitializeDistributed({DistributedBackend::Gloo}); }));
    setenv("WORLD_SIZE", "2", 1);
    setenv("RANK", "0", 1);
    BOOST_TEST(Throws<std::runtime_error>(WithoutGloo, [] { InitializeDistributed(); }));
}
