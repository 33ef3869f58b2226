// Nodes that move or reduce elements along static axes.
#include "Ops/Rules.h"
#include "Serialization/V1/Node.h"

namespace lockstep::v1
{
namespace
{
NDShape WithZerosInferred(NDShape shape)
{
    for (size_t axis = 0; axis < shape.Rank(); ++axis)
        if (shape[axis] == 0)
            shape[axis] = NDShape::InferredDimension;
    return shape;
}

Maker ReadReshape(const Fields& fields)
{
    const int begin = fields.file.Int();
    const int end = fields.file.Int();
    return [=, shape = WithZerosInferred(fields.file.Shape())](const Use& use) {
        return Reshape(use[0], shape, AxisOf(std::max(begin, 1)), end > 0 ? AxisOf(end) : CNTK::Axis::EndStaticAxis(),
                       use.name);
    };
}

// CNTK's legacy node could also regroup the steps of a sequence. Reshape refuses that.
Maker ReadLegacyReshape(const Fields& fields)
{
    const size_t rows = fields.file.Size();
    const NDShape image = fields.file.Shape(true);
    const auto zeros = static_cast<size_t>(std::ranges::count(image.Dimensions(), size_t{0}));
    return [=](const Use& use) {
        const NDShape plain = use[0].DynamicAxes().empty() ? NDShape{rows, 0} : NDShape{rows};
        return Reshape(use[0], WithZerosInferred(zeros == image.Rank() ? plain : image), use.name);
    };
}

Maker ReadTranspose(const Fields& fields)
{
    const int first = fields.version >= 3 ? fields.file.Int() : 1;
    const int second = fields.version >= 3 ? fields.file.Int() : 2;
    if (fields.version < 25 || first != 0 || second != 0)
        return [=](const Use& use) { return TransposeAxes(use[0], AxisOf(first), AxisOf(second), use.name); };
    std::vector<CNTK::Axis> permutation;
    for (const size_t axis : fields.file.Sizes())
        permutation.push_back(AxisOf(static_cast<int>(std::min<size_t>(axis, INT_MAX))));
    return [=](const Use& use) { return Transpose(use[0], permutation, use.name); };
}

Maker ReadSlice(const Fields& fields)
{
    Cursor& file = fields.file;
    std::vector<CNTK::Axis> axes;
    std::vector<int> begins;
    std::vector<int> ends;
    std::vector<int> strides;
    for (size_t left = file.CheckedCount(fields.version >= 22 ? file.Read<uint32_t>() : 1, 16); left > 0; --left)
    {
        const size_t begin = file.Size();
        begins.push_back(static_cast<int>(begin));
        ends.push_back(static_cast<int>(begin + file.Size()));
        axes.push_back(AxisOf(fields.version >= 3 ? file.Int() : 1));
        strides.push_back(fields.version >= 27 ? file.Int() : 1);
    }
    return [=](const Use& use) { return CNTK::Internal::Slice(use[0], axes, begins, ends, strides, use.name); };
}

Maker ReadReduction(const Fields& fields)
{
    Cursor& file = fields.file;
    std::vector<CNTK::Axis> axes;
    bool keepsAxes = true;
    for (size_t left = file.CheckedCount(fields.version >= 27 ? file.Read<uint32_t>() : 1, 4); left > 0; --left)
    {
        axes.push_back(AxisOf(file.Int()));
        keepsAxes = keepsAxes && axes.back() != CNTK::Axis::AllStaticAxes() && axes.back() != CNTK::Axis::AllAxes();
    }
    std::wstring reduction = file.Text();
    if (reduction == L"Plus")
        reduction = L"Sum";
    if (fields.version >= 24)
        keepsAxes = file.Flag();
    return [=](const Use& use) {
        return axes.size() == 1 ? CNTK::Internal::ReduceElements(use[0], reduction, axes[0], keepsAxes, use.name)
                                : CNTK::Internal::ReduceElements(use[0], reduction, axes, keepsAxes, use.name);
    };
}

Maker ReadRowStack(const Fields& fields)
{
    const CNTK::Axis axis = AxisOf(fields.version >= 3 ? fields.file.Int() : 1);
    return [=](const Use& use) { return Splice(use.All(), axis, use.name); };
}

Maker ReadRowRepeat(const Fields& fields)
{
    constexpr size_t most = 4096;
    const size_t count = fields.file.Size();
    if (count > most)
        ThrowRuntimeError("it repeats its input {} times, and the limit is {}", count, most);
    return [=](const Use& use) {
        return Splice(std::vector(count, use[0]), CNTK::Axis(use[0].Shape().Rank() > 1 ? -1 : 0), use.name);
    };
}
} // namespace

void AddShapeNodes(NodeReaders& readers)
{
    readers[L"Reshape"] = ReadReshape;
    readers[L"LegacyReshape"] = ReadLegacyReshape;
    readers[L"TransposeDimensions"] = readers[L"Transpose"] = ReadTranspose;
    readers[L"Slice"] = readers[L"RowSlice"] = ReadSlice;
    readers[L"ReduceElements"] = ReadReduction;
    readers[L"RowStack"] = ReadRowStack;
    readers[L"RowRepeat"] = ReadRowRepeat;
}
} // namespace lockstep::v1
