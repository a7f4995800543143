// A run: the few elements that one thread loads together and hands to its reducer.
#pragma once

#include "kernels/reader.cuh"
#include "kernels/reducers/reducer.cuh"

// The row or column that is being reduced.
template <class Reader> struct Line {
    using E = typename Reader::Element;

    Reader reader;
    int64_t stride, length;

    __device__ typename E::Stored stored(int64_t position) const { return reader.at(position * stride); }
    __device__ typename E::Value operator[](int64_t position) const { return E::widen(stored(position)); }

    // The same line of the other operand, for TwoReaders.
    __device__ auto second() const { return Line<decltype(reader.second)>{reader.second, stride, length}; }

    template <class R> __device__ void add_element(R &state, const Work &work, int64_t position) const
    {
        if constexpr (takes_second<R>)
            state.add_pair(work, (*this)[position], second()[position]);
        else
            state.add(work, (*this)[position], position);
    }
};

// COUNT elements of a line, in packs of PACK neighbours that lie `step` positions apart.
template <class Reader, int COUNT, int PACK> struct Run {
    using E = typename Reader::Element;
    static constexpr int count = COUNT;

    Line<Reader> line;
    int64_t first;
    int step;
    typename E::Stored held[COUNT];

    // `aligned`: its packs are the reader's own.
    __device__ Run(Line<Reader> line, int64_t first, int step, bool aligned)
        : line(line), first(first), step(step)
    {
        if constexpr (PACK > 1) {
            if (aligned) {
#pragma unroll
                for (int i = 0; i < COUNT; i += PACK)
                    line.reader.pack_at(position(i), &held[i]);
                return;
            }
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            held[i] = line.stored(position(i));
    }

    __device__ int64_t position(int i) const
    {
        return first + i / PACK * step + i % PACK;
    }
    __device__ typename E::Value operator[](int i) const
    {
        return E::widen(held[i]);
    }
    __device__ typename E::Real real(int i) const
    {
        return typename E::Real((*this)[i]);
    }

    // The same positions of the other operand, whose alignment may differ.
    __device__ auto second() const
    {
        auto other = line.second();
        bool aligned = other.reader.head() == line.reader.head();
        return Run<decltype(other.reader), COUNT, PACK>(other, first, step, aligned);
    }

    __device__ bool all_equal(typename E::Real value) const
    {
        bool same = true;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            same &= real(i) == value;
        return same;
    }

    // The careful path, for a run with extreme values. It reads its input again, because indexing `held` in a
    // loop that is not unrolled would move it out of registers for the fast path too.
    template <class R> __device__ void add_one_by_one(R &state, const Work &work) const
    {
#pragma unroll 1
        for (int i = 0; i < COUNT; i++)
            line.add_element(state, work, position(i));
    }
};

// A run's sum as high + low. In f32, low collects every addition's rounding error (Knuth's two-sum), which
// buys nearly f64's accuracy without f64's cost. It is not finite if an element or a step was not.
template <class Real> struct RunSum {
    Real high, low;

    template <class AnyRun> __device__ explicit RunSum(const AnyRun &run) : low(0)
    {
        Real sums[AnyRun::count];
#pragma unroll
        for (int i = 0; i < AnyRun::count; i++)
            sums[i] = run.real(i);
#pragma unroll
        for (int pairs = 0; pairs < AnyRun::count - 1; pairs++) {
            // Sums are appended in a ring, which makes this a balanced tree.
            Real a = sums[2 * pairs % AnyRun::count], b = sums[(2 * pairs + 1) % AnyRun::count];
            high = sums[pairs] = a + b;
            if constexpr (is_same<Real, float>) {
                Real from_b = high - a;
                low += (a - (high - from_b)) + (b - from_b);
            }
        }
    }

    __device__ bool finite() const
    {
        return isfinite(high + low);
    }
};

// Whether a sum of squares or products has lost nothing that matters to overflow or underflow.
__device__ inline bool in_safe_range(float sum)
{
    return sum >= 0x1p-80F && sum <= 0x1p120F;
}
__device__ inline bool in_safe_range(double sum)
{
    return sum >= 0x1p-900 && sum <= 0x1p970;
}
