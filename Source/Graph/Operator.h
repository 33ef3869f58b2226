// What an operator must define: its output shape, and its meaning in the IR.
#pragma once

#include "Graph/OpCode.h"
#include "Graph/VariableFields.h"
#include "IR/Sparse.h"
#include "Lockstep/Function.h"

namespace lockstep
{
using CNTK::Dictionary;
using CNTK::FunctionPtr;

/// One use of an operator. Its attributes may come from a damaged file, so the shape rule must check them all.
struct OpUse
{
    const wchar_t* opName;
    const std::wstring& name;
    const std::vector<Variable>& operands;
    const Dictionary& attributes;

    /// While a graph is built these may have free and inferred dimensions. When it is lowered, the shape rule runs
    /// again on the sizes of the data. They are never unknown.
    std::vector<NDShape>& shapes;

    const NDShape& Shape(size_t operand) const { return shapes.at(operand); }

    template <typename T>
    const T& Attribute(const wchar_t* key) const
    {
        return attributes[key].Value<T>();
    }

    /// For an attribute that older files lack.
    template <typename T>
    T Attribute(const wchar_t* key, const T& fallback) const
    {
        return attributes.GetOrElse(key, fallback);
    }

    /// Fills in an operand's inferred dimensions. Those that it learns stay with a parameter, constant or input.
    void Infer(size_t operand, const NDShape& shape) const { shapes.at(operand) = shape; }

    /// The index of a static axis among `rank` axes. The end axis gives `rank`.
    size_t AxisIndex(const Axis& axis, size_t rank) const;

    /// Throws an error that names the operator and its operands.
    [[noreturn]] void Refuse(std::string_view reason) const;
};

/// What an output is, apart from its shape. By default it follows from the operands.
struct OutputTraits
{
    DataType element = DataType::Unknown;
    std::vector<Axis> dynamicAxes;
    bool needsGradient = false;
    bool isSparse = false;
    size_t droppedAxes = 0; ///< From the front of the shape.
};

class LayoutContext;

/// What a lowering may ask of the plan around it.
class LoweringContext
{
public:
    /// The position of each row of a layout since training began, which is what ir::Random takes.
    virtual ir::Expr Positions(size_t layout) = 0;

    /// Gives a parameter or constant a new value, which has no rows. The operators that follow see it, and it is
    /// stored after the forward steps.
    virtual void Update(const Variable& target, ir::Expr value) = 0;

    /// Like Update, but this pass sees only the old value, and the new one is stored after the backward steps.
    virtual void AssignLater(const Variable& target, ir::Expr value) = 0;

    /// A statistic of the minibatch, without rows: summed over the ranks if the trainer asks for that.
    virtual ir::Expr OverRanks(ir::Expr x) = 0;

    /// These tie the plan to one minibatch size, so only operators with `fixesBatchSize` may call them.
    virtual size_t RowCount(size_t layout) = 0;
    virtual size_t BatchLayout(size_t rows) = 0;

    virtual LayoutContext& Layouts() = 0;
    virtual ir::SparseValues& Sparse() = 0;

    /// Keeps the last `offset` steps of `x` for the next minibatch. Returns the initial state of a delay by as many:
    /// `initial`, or for a sequence that goes on, what was kept.
    virtual ir::Expr Carry(ir::Expr x, size_t offset, ir::Expr initial) = 0;

    /// Whether `x` depends on an earlier step of the recurrence that is being lowered.
    virtual bool IsRecurrent(ir::Expr x) = 0;

protected:
    ~LoweringContext() = default;
};

/// An operator's operands in the IR, already in the element type of its result.
struct Lowered : OpUse
{
    ir::Graph& graph;
    LoweringContext& context;
    std::vector<ir::Expr> inputs;
    ir::Type result;
    size_t output; ///< Which of the outputs is wanted.
    bool isTraining;
};

struct Operator
{
    struct Arity
    {
        size_t least = 1;
        size_t most = least;
    };

    OpCode code;
    Arity operands;

    /// Checks the operands, and infers what they leave open. Where an operand's dimension is free, or stays inferred,
    /// so are those of the result that depend on it.
    NDShape (*outputShape)(const OpUse& use);

    /// The result may have any dimensions with the right number of elements, or broadcast to `use.result`.
    ir::Expr (*lower)(const Lowered& use);

    /// Changes what an output would inherit from the operands.
    void (*adjust)(const OpUse& use, size_t output, OutputTraits& traits) = nullptr;

    /// If set, whether `adjust` changes anything for this use. Unless it does, an unknown shape hides no other trait.
    bool (*adjusts)(const OpUse& use) = nullptr;

    /// Spells attributes out as CNTK does once it knows the operands' ranks. It runs before the shape rule, perhaps
    /// several times.
    void (*normalize)(const OpUse& use, Dictionary& attributes) = nullptr;

    size_t outputs = 1; ///< They have the same shape, unless `adjust` leaves the later ones only its last axes.
    bool fixesBatchSize = false;

    /// Whether it takes operands with different dynamic axes as they are, and by default has those of the first.
    /// Otherwise they are brought to one layout for it.
    bool mixesAxes = false;

    /// The size of a free last dimension that follows from the operand's layout.
    size_t (*lastDimension)(LoweringContext& context, size_t layout) = nullptr;

    /// If set, this attribute drops all outputs but the first.
    const wchar_t* singleOutputAttribute = nullptr;
};

/// A quicker lowering than its body's for a block that turns one sequence into one row.
struct Shortcut
{
    const wchar_t* opName;
    bool (*applies)(const CNTK::Function& block);
    ir::Expr (*lower)(const CNTK::Function& block, ir::Expr operand, size_t batchLayout);
};

/// A constant of this type at namespace scope makes an operator known, to Apply and to the loader.
struct Definition
{
    explicit Definition(const Operator& op) noexcept;
    explicit Definition(const Shortcut& shortcut) noexcept;
};

/// Null if nothing defines it yet.
const Operator* FindOperator(OpCode code);

/// Throws if nothing does.
void RequireOperator(OpCode code);

/// Null if none applies.
const Shortcut* FindShortcut(const CNTK::Function& block);

/// An operator with this attribute is random, and the ranks take rank 0's seed for it.
inline constexpr const wchar_t* SeedAttribute = L"rngSeed";

/// Adds a use of an operator to the graph of its operands. The shape rule waits until no operand's shape is unknown.
FunctionPtr Apply(OpCode code, std::vector<Variable> operands, Dictionary attributes, const std::wstring& name);

/// An operator that is made of others: a block whose body is `build` of one placeholder for each operand.
FunctionPtr ApplyBlock(const std::wstring& opName, const std::vector<Variable>& operands, Dictionary attributes,
                       const std::wstring& name, const std::function<FunctionPtr(const std::vector<Variable>&)>& build);

/// The one place where CNTK's column-major shapes become row-major.
inline ir::Dims DimsOf(const NDShape& shape)
{
    return {shape.Dimensions().rbegin(), shape.Dimensions().rend()};
}

inline NDShape ShapeOf(const ir::Dims& dims)
{
    return ir::Dims(dims.rbegin(), dims.rend());
}
} // namespace lockstep
