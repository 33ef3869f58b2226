#include "IR/Sparse.h"

#include "IR/Sequences.h"

namespace lockstep::ir
{
namespace
{
Expr Scaled(Expr places, size_t factor)
{
    return factor == 1 ? places : places * Number(places, static_cast<double>(factor));
}

// Adds `stride` times the coordinate along the last axis of `dims` to each place. A place of -1 stays -1.
Expr Staggered(Expr places, const Dims& dims, size_t stride)
{
    const Expr steps = Coordinates(*places.graph, {DataType::Double, dims}, dims.size() - 1);
    return dims.back() == 1 ? places
                            : Selected(IsLess(places, Number(places, 0)), places, places + Scaled(steps, stride));
}

// Gathers the table's elements at each place along the contracted axis, and multiplies them by the nonzero's value. The
// result is places x outputs.
Expr Terms(Expr places, const Nonzeros& nonzeros, Expr table, bool isTransposed)
{
    const size_t count = places.GetType().RowSize();
    const size_t inner = table.GetDims()[isTransposed ? 1 : 0];
    const size_t outputs = table.GetDims()[isTransposed ? 0 : 1];
    if (isTransposed)
        places = Staggered(Reshaped(places, {count, 1}), {count, outputs}, inner);
    const Expr picked = Gathered(Reshaped(table, isTransposed ? Dims{1, outputs * inner, 1} : Dims{1, inner, outputs}),
                                 Reshaped(places, {1, places.GetType().RowSize()}));
    const Expr terms = Reshaped(picked, {count, outputs});
    return nonzeros.values ? terms * Reshaped(Converted(*nonzeros.values, table.GetType().element), {count, 1}) : terms;
}

std::optional<Expr> ProductOfColumns(const Nonzeros& nonzeros, const Type& x, size_t columns, Expr table,
                                     bool isTransposed)
{
    const size_t entries = nonzeros.places.GetType().RowSize();
    if (entries % columns != 0)
        return std::nullopt;
    const size_t contracted = entries / columns;
    const Expr places =
        Staggered(Reshaped(nonzeros.places, {columns, contracted}), {columns, contracted}, x.RowSize() / entries);
    const Expr terms = Terms(places, nonzeros, table, isTransposed);
    const size_t outputs = terms.GetDims()[1];
    return Reshaped(
        SumTo(Reshaped(terms, {columns, contracted, outputs}), terms.GetType().WithDims({columns, 1, outputs})),
        {columns, outputs});
}

std::optional<Expr> ProductOfEntries(const Nonzeros& nonzeros, Expr owners, const Type& x, size_t columns, Expr table,
                                     bool isTransposed)
{
    const size_t inner = x.RowSize() / columns;
    const Type result{table.GetType().element, {columns, table.GetType().RowSize() / inner}, x.layout};
    Expr places = nonzeros.places;
    if (table.GetType().HasRows())
    {
        if (result.RowSize() != 1 || table.GetType().layout != x.layout)
            return std::nullopt;
        const Expr picked = GatheredRows(table, Scaled(owners, inner) + places, {});
        return ScatteredRows(ReduceOp::Sum,
                             nonzeros.values ? picked * Converted(*nonzeros.values, result.element) : picked, owners,
                             result);
    }
    if (columns != 1)
    {
        const Expr column = Map(ElementOp::Floor, {places / Number(places, static_cast<double>(inner))});
        places = places - Scaled(column, inner);
        owners = Scaled(owners, columns) + column;
    }
    return ScatteredRows(ReduceOp::Sum, Terms(places, nonzeros, table, isTransposed), owners, result);
}
} // namespace

void SparseValues::AddOneHot(Expr dense, Expr indices)
{
    const size_t height = dense.GetType().RowSize() / indices.GetType().RowSize();
    const Expr places = Map(ElementOp::Floor, {Converted(Detached(indices), DataType::Double)});
    const Expr exists = IsLess(places, Number(places, static_cast<double>(height)));
    Add(dense, {Selected(exists, places, Number(places, -1)), {}, {}});
}

std::optional<Expr> SparseValues::Product(Expr x, Expr table, bool transposesTable) const
{
    return Product(x, x.GetDims()[0], table, transposesTable);
}

std::optional<Expr> SparseValues::Product(Expr x, size_t columns, Expr table, bool transposesTable) const
{
    const Type& type = x.GetType();
    if (const auto known = m_known.find(x.id); known != m_known.end())
    {
        const Nonzeros& nonzeros = known->second;
        return nonzeros.owners ? ProductOfEntries(nonzeros, *nonzeros.owners, type, columns, table, transposesTable)
                               : ProductOfColumns(nonzeros, type, columns, table, transposesTable);
    }

    const Node& node = x.GetNode();
    if (node.operands.empty() || x.Operand(0).GetType().RowSize() != type.RowSize())
        return std::nullopt;
    const Expr source = x.Operand(0);
    if ((node.As<Reshape>() && source.GetType().layout == type.layout) ||
        (node.As<Convert>() && type.element == DataType::Double))
        return Product(source, columns, table, transposesTable);

    // Summing or moving rows commutes with the product, provided that missing rows are filled with zeros.
    const auto* scatter = node.As<ScatterRows>();
    const auto* gather = node.As<GatherRows>();
    const auto* fill = gather && gather->delay == 0 ? x.Operand(2).GetNode().As<Literal>() : nullptr;
    const bool isLinear = scatter ? scatter->op == ReduceOp::Sum : fill && fill->value == 0;
    if (!isLinear || table.GetType().HasRows())
        return std::nullopt;
    const std::optional<Expr> product = Product(source, columns, table, transposesTable);
    if (!product)
        return std::nullopt;
    const Type result{product->GetType().element, product->GetDims(), type.layout};
    return scatter ? ScatteredRows(ReduceOp::Sum, *product, x.Operand(1), result)
                   : GatheredRows(*product, x.Operand(1), result.dims);
}
} // namespace lockstep::ir
