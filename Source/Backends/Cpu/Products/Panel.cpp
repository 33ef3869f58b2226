// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Products/Panel.h"

#include "Base/Parts.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Products/Panel.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Backends/Cpu/Products/Transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
constexpr size_t LanesOf = hn::MaxLanes(hn::ScalableTag<T>());
constexpr size_t VectorBytes = LanesOf<float> * sizeof(float);

// A tile's sums and one row of B must fit in the vector registers.
constexpr size_t MostVectors = VectorRegisters(VectorBytes) / 8;
constexpr size_t MostRows(size_t vectors)
{
    return 2 * vectors <= MostVectors ? 8 : 6;
}

// Spreads prefetches evenly over the rounds of a panel's inner loop, because a burst of them would stall the loads.
class Fetcher
{
public:
    Fetcher(const std::array<Ahead, 2>& ahead, size_t rounds) : m_later(ahead.data()), m_end(m_later + ahead.size())
    {
        if (const size_t pieces = PiecesOf(ahead[0]) + PiecesOf(ahead[1]); pieces != 0)
        {
            m_gap = std::max<size_t>(rounds / pieces, 1);
            StartBlock();
        }
    }

    HWY_INLINE void Round()
    {
        if (HWY_LIKELY(--m_wait != 0))
            return;
        for (size_t i = 0; i < Piece; i += CacheLineBytes)
            __builtin_prefetch(m_row + m_column + i, 0, 2);
        m_wait = m_gap;
        if (m_column += Piece; m_column < m_later[-1].rowBytes)
            return;
        m_column = 0;
        m_row += m_later[-1].strideBytes;
        if (--m_rowsLeft == 0)
            StartBlock();
    }

private:
    static constexpr size_t Piece = std::max(MostVectors * VectorBytes, CacheLineBytes);
    static size_t PiecesOf(const Ahead& ahead) { return ahead.rows * CeilDivide(ahead.rowBytes, Piece); }

    HWY_INLINE void StartBlock()
    {
        for (; m_rowsLeft == 0 && m_later != m_end; ++m_later)
        {
            m_row = m_later->first;
            m_rowsLeft = m_later->rows;
        }
        m_wait = m_rowsLeft == 0 ? SIZE_MAX : m_gap;
    }

    // The blocks are not copied. The caller has only just written them, so a wide load would wait for all stores.
    const Ahead* m_later;
    const Ahead* m_end;
    const std::byte* m_row = nullptr;
    size_t m_rowsLeft = 0;
    size_t m_column = 0;
    size_t m_gap = 0;
    size_t m_wait = SIZE_MAX;
};

// The barriers keep the compiler from carrying every row's address from tile to tile, for which it has no registers.
template <size_t Count, typename T>
HWY_INLINE std::array<T*, Count> Locate(const Rows<T>& rows, size_t first)
{
    std::array<T*, Count> starts; // NOLINT(cppcoreguidelines-pro-type-member-init)
    asm("" : "+r"(first));
    if (rows.offsets)
    {
#pragma GCC unroll 8
        for (size_t row = 0; row < Count; ++row)
        {
            T* start = rows.origin + rows.offsets[first + row];
            asm("" : "+r"(start));
            starts[row] = start;
        }
        return starts;
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < Count; ++row)
    {
        T* start = row == 0 ? rows.origin + first * rows.stride : starts[row - 1] + rows.stride;
        asm("" : "+r"(start));
        starts[row] = start;
    }
    return starts;
}

template <typename T, bool InPairs, typename Vector>
HWY_INLINE void AddProduct(Vector a, Vector b, Vector& sum)
{
#if HWY_TARGET <= HWY_AVX2 // With the intrinsic, GCC moves the sums between registers and spills some.
    if constexpr (InPairs)
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    else if constexpr (std::is_same_v<T, float>)
        asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    else
        asm("vfmadd231pd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum = hn::MulAdd(a, b, sum);
#endif
}

constexpr size_t RoundDepth = 4;

template <typename T, bool InPairs, size_t RowCount, size_t Vectors, bool Packs>
class Tile
{
    using Tag = hn::ScalableTag<T>;
    static constexpr size_t Lanes = LanesOf<T>;

public:
    // Computes `count` tiles, starting at row `first`.
    static HWY_NOINLINE void Run(const Panel<T>& panel, size_t first, size_t count, Fetcher& fetcher)
    {
        for (; count != 0; --count, first += RowCount)
        {
            Tile tile(panel, first);
            for (const ptrdiff_t run : panel.runs)
                tile.AddRun(panel, run, panel.depth, fetcher);
            tile.Store(panel, first);
        }
    }

    // The sums of the earlier terms wait on a stack, which stays in the first-level cache.
    static HWY_NOINLINE void RunInTerms(const Panel<T>& panel, std::span<const PanelTerm> terms, Range rows,
                                        Fetcher& fetcher)
    {
        constexpr size_t size = RowCount * Vectors * Lanes;
        alignas(VectorBytes) std::array<T, Parts::MostLevels * size>
            stack; // NOLINT(cppcoreguidelines-pro-type-member-init)
        for (size_t first = rows.begin; first < rows.end; first += RowCount)
        {
            Tile tile(panel, first);
            T* top = stack.data();
            ptrdiff_t at = 0;
            for (const PanelTerm* term = terms.data();; ++term, top += size)
            {
                tile.AddRun(panel, at, term->depth, fetcher);
                at += static_cast<ptrdiff_t>(term->depth);
                const bool isLast = term == &terms.back();
                for (const T* end = isLast ? stack.data() : top - term->adds * size; top != end;)
                    tile.Add(top -= size);
                if (isLast)
                    break;
                tile.MoveTo(top);
            }
            tile.Store(panel, first);
        }
    }

private:
    HWY_INLINE Tile(const Panel<T>& panel, size_t first)
        : m_a(Locate<RowCount>(panel.a, first)), m_b(panel.b), m_packed(panel.packed)
    {
        if (panel.resumed)
        {
            const auto rows = Locate<RowCount, const T>({panel.resumed, panel.strideResumed}, first);
#pragma GCC unroll 8
            for (size_t row = 0; row < RowCount; ++row)
#pragma GCC unroll 4
                for (size_t i = 0; i < Vectors; ++i)
                    m_sums[row][i] = hn::LoadU(Tag(), rows[row] + i * Lanes);
            return;
        }
#pragma GCC unroll 8
        for (size_t row = 0; row < RowCount; ++row)
#pragma GCC unroll 4
            for (size_t i = 0; i < Vectors; ++i)
                m_sums[row][i] = hn::Zero(Tag());
    }

    HWY_INLINE void Add(const T* sums)
    {
#pragma GCC unroll 8
        for (size_t row = 0; row < RowCount; ++row)
#pragma GCC unroll 4
            for (size_t i = 0; i < Vectors; ++i)
                m_sums[row][i] += hn::Load(Tag(), sums + (row * Vectors + i) * Lanes);
    }

    HWY_INLINE void MoveTo(T* sums)
    {
#pragma GCC unroll 8
        for (size_t row = 0; row < RowCount; ++row)
#pragma GCC unroll 4
            for (size_t i = 0; i < Vectors; ++i)
            {
                hn::Store(m_sums[row][i], Tag(), sums + (row * Vectors + i) * Lanes);
                m_sums[row][i] = hn::Zero(Tag());
            }
    }

    HWY_INLINE void AddRun(const Panel<T>& panel, ptrdiff_t at, size_t depth, Fetcher& fetcher)
    {
        const auto step = static_cast<ptrdiff_t>(panel.step);
        const size_t strideB = panel.strideB;
        for (size_t rounds = depth / RoundDepth; rounds != 0; --rounds)
        {
            fetcher.Round();
#pragma GCC unroll 4
            for (size_t i = 0; i < RoundDepth; ++i)
                AddTerm(at, step, strideB);
        }
#pragma GCC unroll 1
        for (size_t left = depth % RoundDepth; left != 0; --left)
            AddTerm(at, step, strideB);
    }

    HWY_INLINE void AddTerm(ptrdiff_t& at, ptrdiff_t step, size_t strideB)
    {
        std::array<hn::Vec<Tag>, Vectors> b; // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 4
        for (size_t i = 0; i < Vectors; ++i)
        {
            b[i] = hn::LoadU(Tag(), m_b + i * Lanes);
            if constexpr (Packs)
                hn::StoreU(b[i], Tag(), std::exchange(m_packed, m_packed + Lanes));
        }
#pragma GCC unroll 8
        for (size_t row = 0; row < RowCount; ++row)
        {
            const auto a = hn::Set(Tag(), m_a[row][at]);
#pragma GCC unroll 4
            for (size_t i = 0; i < Vectors; ++i)
                AddProduct<T, InPairs>(a, b[i], m_sums[row][i]);
        }
        at += step;
        m_b += strideB;
        // Without this barrier, the compiler keeps an address for each row and unrolled term, and runs out of
        // registers.
        asm("" : "+r"(at), "+r"(m_b));
    }

    HWY_INLINE void Store(const Panel<T>& panel, size_t first) const
    {
        const size_t last = panel.columns - (Vectors - 1) * Lanes;
        const std::array<T*, RowCount> rows = Locate<RowCount>(panel.c, first);
        if (last != Lanes)
            StoreRows(rows, last, panel.accumulates);
        else if (panel.accumulates)
            StoreRows(rows, Lanes, true);
        else
            StoreRows(rows, Lanes, false);
    }

    // The last vector of each row has `last` elements.
    HWY_INLINE void StoreRows(const std::array<T*, RowCount>& rows, size_t last, bool accumulates) const
    {
#pragma GCC unroll 8
        for (size_t row = 0; row < RowCount; ++row)
#pragma GCC unroll 4
            for (size_t i = 0; i < Vectors; ++i)
            {
                T* c = rows[row] + i * Lanes;
                if (i + 1 == Vectors && last != Lanes)
                    StorePart(m_sums[row][i], last, accumulates, c);
                else
                    hn::StoreU(accumulates ? m_sums[row][i] + hn::LoadU(Tag(), c) : m_sums[row][i], Tag(), c);
            }
    }

    static HWY_INLINE void StorePart(hn::Vec<Tag> sums, size_t count, bool accumulates, T* c)
    {
        const auto wanted = hn::FirstN(Tag(), count);
#if HWY_TARGET <= HWY_AVX2 // In AVX2 and AVX-512, a masked load or store does not touch the other lanes.
        hn::BlendedStore(accumulates ? sums + hn::MaskedLoad(wanted, Tag(), c) : sums, wanted, Tag(), c);
#else
        std::array<T, Lanes> lanes{};
        hn::StoreU(hn::IfThenElseZero(wanted, sums), Tag(), lanes.data());
        for (size_t i = 0; i < count; ++i)
            c[i] = accumulates ? lanes[i] + c[i] : lanes[i];
#endif
    }

    std::array<std::array<hn::Vec<Tag>, Vectors>, RowCount> m_sums;
    std::array<const T*, RowCount> m_a;
    const T* m_b;
    T* m_packed;
};

template <typename T, bool InPairs, size_t Vectors, size_t... Index>
void MultiplyTiles(const Panel<T>& whole, std::index_sequence<Index...> /*rowCounts*/)
{
    static constexpr std::array byRows{Tile<T, InPairs, Index + 1, Vectors, false>::Run...};
    constexpr size_t most = byRows.size();
    Fetcher fetcher(whole.ahead, CeilDivide(whole.rows, most) * whole.runs.size() * (whole.depth / RoundDepth));
    const auto finish = [&](const Panel<T>& panel, size_t row) HWY_ATTR {
        // A tile with few rows leaves the arithmetic units idle, so the last two tiles divide their rows evenly.
        const size_t left = panel.rows - row;
        const size_t rest = left % most == 0 || left < most ? left % most : left % most + most;
        if (left != rest)
            byRows.back()(panel, row, (left - rest) / most, fetcher);
        const size_t half = rest > most ? rest / 2 : 0;
        if (rest != 0)
            byRows[rest - half - 1](panel, panel.rows - rest, 1, fetcher);
        if (half != 0)
            byRows[half - 1](panel, panel.rows - half, 1, fetcher);
    };
    if (!whole.packed || whole.rows < most)
        return finish(whole, 0);
    Tile<T, InPairs, most, Vectors, true>::Run(whole, 0, 1, fetcher);
    Panel<T> others = whole;
    others.b = whole.packed;
    others.strideB = Vectors * LanesOf<T>;
    finish(others, most);
}

template <typename T, bool InPairs, size_t Vectors = MostVectors>
void MultiplyPanel(const Panel<T>& panel)
{
    if constexpr (Vectors > 1)
        if (panel.columns <= (Vectors - 1) * LanesOf<T>)
            return MultiplyPanel<T, InPairs, Vectors - 1>(panel);
    MultiplyTiles<T, InPairs, Vectors>(panel, std::make_index_sequence<MostRows(Vectors)>());
}

template <typename T, size_t Vectors = MostVectors>
void MultiplyPanelInTerms(const Panel<T>& panel, std::span<const PanelTerm> terms)
{
    if constexpr (Vectors > 1)
        if (panel.columns <= (Vectors - 1) * LanesOf<T>)
            return MultiplyPanelInTerms<T, Vectors - 1>(panel, terms);
    constexpr size_t most = MostRows(Vectors);
    const size_t inWholeTiles = panel.rows / most * most;
    Fetcher fetcher(panel.ahead, CeilDivide(panel.rows, most) * (panel.depth / RoundDepth));
    Tile<T, false, most, Vectors, false>::RunInTerms(panel, terms, {0, inWholeTiles}, fetcher);
    Tile<T, false, 1, Vectors, false>::RunInTerms(panel, terms, {inWholeTiles, panel.rows}, fetcher);
}

template <typename T, bool InPairs = false>
constexpr PanelLoops<T> Loops{LanesOf<T>,
                              MostVectors* LanesOf<T>,
                              MostRows(MostVectors),
                              MultiplyPanel<T, InPairs>,
                              InPairs ? nullptr : MultiplyPanelInTerms<T>,
                              TransposeMatrix<T>};

const auto* Panels()
{
    static constexpr std::pair both{Loops<float>, Loops<double>};
    return &both;
}

const PanelLoops<float>* PairPanels()
{
#if HWY_TARGET <= HWY_AVX3
    return &Loops<float, true>;
#else
    return nullptr;
#endif
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(Panels);
HWY_EXPORT(PairPanels);

const PanelLoops<float>* FastestPairLoops()
{
    return HWY_DYNAMIC_DISPATCH(PairPanels)();
}

template <typename T>
const PanelLoops<T>& FastestPanelLoops()
{
    return std::get<PanelLoops<T>>(*HWY_DYNAMIC_DISPATCH(Panels)());
}

template const PanelLoops<float>& FastestPanelLoops();
template const PanelLoops<double>& FastestPanelLoops();
} // namespace lockstep::cpu
#endif
