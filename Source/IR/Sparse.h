// Products with a value that is mostly zeros, which read only the elements that matter.
// Such a value also has a dense node. That is computed only if something else needs it.
#pragma once

#include "IR/Build.h"

namespace lockstep::ir
{
/// The elements of a value that may be other than zero, in one of two forms.
struct Nonzeros
{
    /// Doubles, and -1 for none. With `owners`, each entry is a row of a layout of their own, and this is its place in
    /// a row of the value. Without, a row of the value has one entry for each of its equal columns, and this is its
    /// place in that column.
    Expr places;
    std::optional<Expr> values; ///< Ones, if absent.
    std::optional<Expr> owners; ///< The row of the value that each entry is in.
};

class SparseValues
{
public:
    void Add(Expr dense, const Nonzeros& nonzeros) { m_known.insert_or_assign(dense.id, nonzeros); }

    /// `dense` is 1 in each column at the place that `indices` names, if there is such a place.
    void AddOneHot(Expr dense, Expr indices);

    /// MatrixProduct(x, table), or nothing if `x` is not known to be sparse.
    std::optional<Expr> Product(Expr x, Expr table, bool transposesTable) const;

private:
    std::optional<Expr> Product(Expr x, size_t columns, Expr table, bool transposesTable) const;

    std::map<NodeId, Nonzeros> m_known;
};
} // namespace lockstep::ir
