// Lowers a matrix product with a sparse value to gathers that read only the nonzeros. A sparse value also has a dense
// node, which is computed only if something else needs it.
#pragma once

#include "IR/Build.h"

namespace lockstep::ir
{
/// The nonzeros of a sparse value, in one of two forms.
///
/// With `owners`, each nonzero is a row in a separate layout, and its place is its index within a row of the value.
/// Without `owners`, a row of the value consists of equal columns with one entry each, and an entry's place is its
/// index within its column.
struct Nonzeros
{
    /// The places, as doubles. A place of -1 means that there is no entry.
    Expr places;
    std::optional<Expr> values; ///< If absent, all values are 1.
    std::optional<Expr> owners; ///< The row of the value that each entry belongs to.
};

/// Records which nodes of a graph are sparse, and what their nonzeros are.
class SparseValues
{
public:
    void Add(Expr dense, const Nonzeros& nonzeros) { m_known.insert_or_assign(dense.id, nonzeros); }

    /// Records that `dense` is one-hot: each column has a 1 at the place that `indices` gives, if that is in range.
    void AddOneHot(Expr dense, Expr indices);

    /// Returns the equivalent of MatrixProduct(x, table), or nothing if `x` is not known to be sparse.
    std::optional<Expr> Product(Expr x, Expr table, bool transposesTable) const;

private:
    std::optional<Expr> Product(Expr x, size_t columns, Expr table, bool transposesTable) const;

    std::map<NodeId, Nonzeros> m_known;
};
} // namespace lockstep::ir
