// The operators on single images that CNTK composes from others.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Operators.h"
#include "Ops/Images/WindowGeometry.h"

#include <climits>

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr size_t Inferred = NDShape::InferredDimension;

// A constant is converted to the type of the other operands, so any type will do if the operand's is unknown.
DataType ElementTypeOf(const Variable& operand)
{
    return operand.GetDataType() == DataType::Double ? DataType::Double : DataType::Float;
}

// The shape of an operand that must be an image. An unknown shape gives three inferred dimensions.
NDShape ImageShape(const char* opName, const Variable& operand)
{
    if (operand.Shape().IsUnknown())
        return NDShape(3, Inferred);
    if (operand.Shape().Rank() != 3)
        ThrowInvalidArgument("{}: the operand is {}, but must be width x height x channels", opName,
                             Describe(operand.Shape()));
    return operand.Shape();
}

Dictionary BlockSizeAttribute(const char* opName, size_t blockSize)
{
    if (blockSize == 0 || blockSize > INT_MAX)
        ThrowInvalidArgument("{}: the block size cannot be {}", opName, blockSize);
    return AttributesOf(L"blockSize", blockSize);
}

bool MayDivide(size_t divisor, size_t dimension)
{
    return IsOpen(dimension) || dimension % divisor == 0;
}
} // namespace

FunctionPtr DepthToSpace(const Variable& operand, size_t blockSize, const std::wstring& name)
{
    Dictionary attributes = BlockSizeAttribute("DepthToSpace", blockSize);
    if (const size_t channels = ImageShape("DepthToSpace", operand)[2]; !MayDivide(blockSize * blockSize, channels))
        ThrowInvalidArgument("DepthToSpace: {0} channels do not fill blocks of {1} x {1}", channels, blockSize);
    return ApplyBlock(L"DepthToSpace", {operand}, std::move(attributes), name, [&](const std::vector<Variable>& x) {
        const Variable split = Reshape(x[0], {Inferred, blockSize, blockSize}, Axis(2), Axis(3));
        const Variable moved = Transpose(split, std::vector{Axis(3), Axis(0), Axis(4), Axis(1), Axis(2)});
        return Reshape(Reshape(moved, {Inferred}, Axis(2), Axis(4)), {Inferred}, Axis(0), Axis(2));
    });
}

FunctionPtr SpaceToDepth(const Variable& operand, size_t blockSize, const std::wstring& name)
{
    Dictionary attributes = BlockSizeAttribute("SpaceToDepth", blockSize);
    if (const NDShape shape = ImageShape("SpaceToDepth", operand);
        !MayDivide(blockSize, shape[0]) || !MayDivide(blockSize, shape[1]))
        ThrowInvalidArgument("SpaceToDepth: {0} cannot be cut into blocks of {1} x {1}", Describe(shape), blockSize);
    return ApplyBlock(L"SpaceToDepth", {operand}, std::move(attributes), name, [&](const std::vector<Variable>& x) {
        const Variable columns = Reshape(x[0], {blockSize, Inferred}, Axis(0), Axis(1));
        const Variable split = Reshape(columns, {blockSize, Inferred}, Axis(2), Axis(3));
        const Variable moved = Transpose(split, std::vector{Axis(1), Axis(3), Axis(4), Axis(0), Axis(2)});
        return Reshape(moved, {Inferred}, Axis(2), Axis::EndStaticAxis());
    });
}

FunctionPtr LocalResponseNormalization(const Variable& operand, size_t depthRadius, double bias, double alpha,
                                       double beta, const std::wstring& name)
{
    if (depthRadius > INT_MAX / 2)
        ThrowInvalidArgument("LocalResponseNormalization: the depth radius cannot be {}", depthRadius);
    const size_t diameter = 2 * depthRadius + 1;
    const size_t taps = std::min(diameter, ImageShape("LocalResponseNormalization", operand)[2]);
    const DataType type = ElementTypeOf(operand);

    Dictionary attributes = AttributesOf(L"depthRadius", depthRadius, L"bias", bias, L"alpha", alpha, L"beta", beta);
    return ApplyBlock(L"LocalResponseNormalization", {operand}, std::move(attributes), name,
                      [&](const std::vector<Variable>& x) {
                          const Variable squares = Reshape(Square(x[0]), {Inferred, 1}, Axis(2), Axis(3));
                          const Constant weights({1, 1, taps, 1}, type, alpha / static_cast<double>(diameter));
                          const Variable sums = Reshape(Convolution(weights, squares), {Inferred}, Axis(2), Axis(4));
                          const Variable logarithm = Log(Plus(Constant::Scalar(type, bias), sums));
                          return ElementDivide(x[0], Exp(ElementTimes(Constant::Scalar(type, beta), logarithm)));
                      });
}

FunctionPtr MeanVarianceNormalization(const Variable& operand, double epsilon, bool useStatsAcrossChannels,
                                      bool doVarianceScaling, const std::wstring& name)
{
    const size_t rank = operand.Shape().Rank();
    if (!(epsilon >= 0))
        ThrowInvalidArgument("MeanVarianceNormalization: epsilon is {}, but cannot be negative", epsilon);
    if (rank == 0)
        ThrowInvalidArgument("MeanVarianceNormalization: the operand is a scalar, but needs at least one axis");
    std::vector<Axis> axes;
    axes.reserve(rank);
    while (axes.size() < (useStatsAcrossChannels || rank == 1 ? rank : rank - 1))
        axes.emplace_back(static_cast<int>(axes.size()));

    Dictionary attributes = AttributesOf(L"useStatsAcrossChannels", useStatsAcrossChannels, L"doVarianceScaling",
                                         doVarianceScaling, L"epsilon", epsilon);
    return ApplyBlock(L"MeanVarianceNormalization", {operand}, std::move(attributes), name,
                      [&](const std::vector<Variable>& x) {
                          FunctionPtr centred = Minus(x[0], ReduceMean(x[0], axes));
                          if (!doVarianceScaling)
                              return centred;
                          const Constant least({}, ElementTypeOf(operand), epsilon,
                                               DeviceDescriptor::UseDefaultDevice(), L"mvn_epsilon");
                          return ElementDivide(centred, Plus(Sqrt(ReduceMean(Square(centred), axes)), least));
                      });
}

FunctionPtr PerDimMeanVarianceNormalize(const Variable& operand, const Variable& mean, const Variable& invStdDev,
                                        const std::wstring& name)
{
    return ApplyBlock(L"PerDimMeanVarianceNormalize", {operand, mean, invStdDev}, {}, name,
                      [](const std::vector<Variable>& x) { return ElementTimes(Minus(x[0], x[1]), x[2]); });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
FunctionPtr ImageScaler(const Variable& operand, float scaler, std::vector<float> biases, const std::wstring& name)
{
    const size_t channels = ImageShape("ImageScaler", operand)[2];
    if (biases.empty() || (channels != biases.size() && !IsOpen(channels)))
        ThrowInvalidArgument("ImageScaler: there are {} biases, but {} needs one for each channel", biases.size(),
                             Describe(operand.Shape()));
    const DataType type = ElementTypeOf(operand);

    Dictionary attributes = AttributesOf(L"Scaler", scaler, L"Biases", ListValue(biases));
    return ApplyBlock(L"ImageScaler", {operand}, std::move(attributes), name, [&](const std::vector<Variable>& x) {
        const Variable scaled = ElementTimes(x[0], Constant::Scalar(type, scaler));
        std::vector<Variable> constants;
        constants.reserve(biases.size());
        for (const float bias : biases)
            constants.push_back(Constant::Scalar(type, bias));
        return Plus(scaled, Reshape(Splice(constants, Axis(0)), {1, 1, biases.size()}), name);
    });
}
} // namespace CNTK
