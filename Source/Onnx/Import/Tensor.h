// A value of an ONNX graph while it is imported, and its connection to a Variable.
#pragma once

#include "Base/Errors.h"
#include "Lockstep/Operators.h"
#include "Onnx/Import/Storage.h"

#include <deque>
#include <optional>

namespace lockstep::importer
{
using CNTK::FunctionPtr;
using CNTK::NDShape;
using CNTK::Variable;
using Numbers = std::vector<Number>;
using Integers = std::vector<int64_t>;

class Builder;

/// Elements that are known while the graph is built.
struct Known
{
    Numbers numbers;
    std::wstring name{};
    std::optional<Variable> variable{}; ///< It is made when an operator first needs it.
};

/// What is certain about all the elements of a tensor.
enum class Sign : uint8_t
{
    Any,
    NotNegative,
    Positive,
};

/// Either `known` or `variable` is set. The variable has the elements of one sample in ONNX's order, but in any shape,
/// and lacks the dynamic axes along which it does not vary. It may also have a batch axis that `dims` does not show,
/// which runs the graph once for each sample.
struct Tensor
{
    Builder* builder;
    ElementType type;
    Dims dims;
    Variable variable{};
    std::shared_ptr<Known> known{};
    const onnx::TensorProto* stored = nullptr; ///< The elements, if the variable is a parameter or a large constant.
    Sign sign = Sign::Any;

    size_t Rank() const { return dims.size(); }

    /// Returns the same elements in the same order, with other dimensions.
    Tensor WithDims(Dims newDims) const;

    /// Returns a tensor of the same type.
    Tensor With(const Variable& newVariable, Dims newDims) const;
    Tensor With(const Variable& newVariable) const { return With(newVariable, dims); }

    Tensor WithSign(Sign newSign) const;

    /// Returns a scalar of the same type.
    Tensor Scalar(double value) const;

    /// Returns the variable in this shape.
    Variable View(const NDShape& shape) const;
    Variable View(bool keepsFirst = false) const { return View(ShapeOf(dims, keepsFirst)); }

    /// Like View, with all the dynamic axes that `dims` shows.
    Variable WholeView(bool keepsFirst = false) const;

    /// Returns the elements, and throws unless they are stored in the file or follow from shapes.
    Numbers Elements() const;

    /// Like Elements, and also throws if they depend on the size of the data.
    std::vector<double> Reals() const;
    Integers Ints() const;
    double Real() const;
};

using Tensors = std::vector<Tensor>;

/// Throws if the number depends on the size of the data. Numbers beyond 2^62 are clamped.
int64_t IntegerOf(const Number& number);

/// Whether a result with these dimensions is small enough to be computed while the graph is built.
bool IsFoldable(const Dims& dims);

/// Reshapes a variable, unless it already has the shape.
Variable Shaped(const Variable& variable, const NDShape& shape);

/// What the tensors of one graph share.
class Builder
{
public:
    Builder(Storage& storage, CNTK::DataType type, const CNTK::DeviceDescriptor& device)
        : m_storage(storage), m_type(type), m_device(device)
    {
    }

    Storage& GetStorage() const { return m_storage; }

    /// The type in which all tensors are computed, integers and booleans included.
    CNTK::DataType Type() const { return m_type; }

    /// An input that has the batch axis, if there is one.
    std::optional<Variable> batchInput;

    const Symbol& NewSymbol(Symbol::Kind kind, const Variable& input = {}, int64_t exported = 0);
    Dim NewFreeDim() { return Dim(NewSymbol(Symbol::Kind::Free)); }
    Dim DimOf(const Number& size) const;

    Tensor FromNumbers(ElementType type, Dims dims, Numbers numbers);
    Tensor FromStored(const onnx::TensorProto& stored, std::string_view name);

    /// Returns a vector whose element i is `element(i)`.
    Tensor Vector(ElementType type, int64_t size, const std::function<double(int64_t)>& element);

    /// Returns the variable for known elements.
    Variable VariableOf(Known& known, const NDShape& shape) const;

    /// Returns the view itself, or a copy on the device of the graph.
    CNTK::NDArrayViewPtr OnDevice(const CNTK::NDArrayViewPtr& view) const;

private:
    Variable VariableOf(const Number& number) const;

    Storage& m_storage;
    CNTK::DataType m_type;
    CNTK::DeviceDescriptor m_device;
    std::deque<Symbol> m_symbols;
};
} // namespace lockstep::importer
