// What the code of a formula is built on; src/backend/cuda/source.c writes that code. A formula is a type
// with:
//   Element                   the type of its result
//   OPERANDS                  how many arrays and numbers it takes
//   PACKED                    whether one and the same index starts a pack in all of its arrays
//   compute(place, out)       the results at a Place or a Cell
#pragma once

#include "kernels/operations.cuh"
#include "kernels/short_rows.cuh"
#include "kernels/whole.cuh"
#include "kernels/wide_columns.cuh"

#define REDUCER_SOURCES
#include "kernels/reductions.def"

// The start of a cudev_operands.
template <int COUNT> struct Operands {
    uint64_t cols, reciprocal;
    int64_t head;
    uint64_t words[COUNT];
};

template <class E, int N> struct Neighbours {
    typename E::Stored held[N];

    __device__ Number<E> operator[](int i) const { return E::widen(held[i]); }
};

// The widest type in which so many aligned bytes can be loaded.
template <int BYTES> struct Widest {
    using Type = uint4;
};
template <> struct Widest<8> {
    using Type = uint2;
};
template <> struct Widest<4> {
    using Type = uint32_t;
};
template <> struct Widest<2> {
    using Type = uint16_t;
};

// N neighbouring elements of the result, from `index`. It has a method for each way of reading an operand.
template <class Formula, int N> struct Place {
    static constexpr int COUNT = N;

    const Operands<Formula::OPERANDS> &operands;
    int64_t index;

    template <class E> __device__ const typename E::Stored *start(int operand) const
    {
        return reinterpret_cast<const typename E::Stored *>(operands.words[operand]);
    }

    template <class E, class Position>
    __device__ Neighbours<E, N> gather(int operand, Position position) const
    {
        Neighbours<E, N> values;
#pragma unroll
        for (int i = 0; i < N; i++)
            values.held[i] = start<E>(operand)[position(i)];
        return values;
    }

    // Not through __ldg, since an input may be the array that is being written.
    template <class E> __device__ Neighbours<E, N> read_all(int operand) const
    {
        if constexpr (Formula::PACKED && N > 1) {
            using Word = typename Widest<sizeof(Neighbours<E, N>)>::Type;
            Word words[sizeof(Neighbours<E, N>) / sizeof(Word)];
#pragma unroll
            for (int i = 0; i < sizeof words / sizeof(Word); i++)
                words[i] = reinterpret_cast<const Word *>(start<E>(operand) + index)[i];
            Neighbours<E, N> values;
            memcpy(&values, words, sizeof values);
            return values;
        } else {
            return gather<E>(operand, [&](int i) { return index + i; });
        }
    }

    // Dividing would be slow, and its branches would keep loads apart. The reciprocal gives the row or one
    // less.
    template <class E, bool BY_COLUMN> __device__ Neighbours<E, N> broadcast(int operand) const
    {
        uint64_t cols = operands.cols, row = __umul64hi(index, operands.reciprocal), col = index - row * cols;
        return gather<E>(operand, [&](int) {
            if (col >= cols) {
                col -= cols;
                row++;
            }
            uint64_t position = BY_COLUMN ? col : row;
            col++;
            return position;
        });
    }

    template <class E> __device__ auto read_row(int operand) const
    {
        return broadcast<E, true>(operand);
    }
    template <class E> __device__ auto read_column(int operand) const
    {
        return broadcast<E, false>(operand);
    }

    template <class E> __device__ Neighbours<E, N> read_one(int operand) const
    {
        return gather<E>(operand, [](int) { return 0; });
    }

    template <class E> __device__ Number<E> number(int operand) const
    {
        typename E::Stored value;
        memcpy(&value, &operands.words[operand], sizeof value);
        return value;
    }
};

// One element whose row and column are known, and need not be worked out from its index.
template <class Formula> struct Cell : Place<Formula, 1> {
    int64_t row, col;

    template <class E> __device__ Neighbours<E, 1> read_row(int operand) const
    {
        return {this->template start<E>(operand)[col]};
    }
    template <class E> __device__ Neighbours<E, 1> read_column(int operand) const
    {
        return {this->template start<E>(operand)[row]};
    }
};

// A reader, as reader.cuh describes.
template <class Formula> struct FormulaReader {
    using Element = typename Formula::Element;
    using Stored = typename Element::Stored;
    static constexpr int PACK = PACK_BYTES / sizeof(Stored);

    Operands<Formula::OPERANDS> operands;
    int64_t offset = 0;

    __device__ Stored at(int64_t index) const
    {
        Stored value;
        Formula::compute(Place<Formula, 1>{operands, offset + index}, &value);
        return value;
    }

    __device__ void pack_at(int64_t index, Stored *out) const
    {
        Formula::compute(Place<Formula, PACK>{operands, offset + index}, out);
    }

    __device__ int64_t head() const { return (operands.head - offset) & (PACK - 1); }
    __device__ FormulaReader advanced(int64_t count) const { return {operands, offset + count}; }
};

// As much of a reader as a Line needs, for one column. A repeated row has the same element all the way down.
template <class Formula> struct FormulaColumn {
    using Element = typename Formula::Element;

    Operands<Formula::OPERANDS> operands;
    int64_t col, cols;

    __device__ typename Element::Stored at(int64_t row) const
    {
        typename Element::Stored value;
        Formula::compute(Cell<Formula>{{operands, col + row * cols}, row, col}, &value);
        return value;
    }
};

template <class Formula>
__device__ Line<FormulaColumn<Formula>> column_of(const FormulaReader<Formula> &input, int64_t index,
                                                  int64_t cols, int64_t length)
{
    return {{input.operands, index, cols}, 1, length};
}

// Stores a reader's elements, a pack for each thread. Its head() must be that of `out` too.
template <class Reader> __device__ void assign(uint64_t address, int64_t count, const Reader &reader)
{
    constexpr int PACK = Reader::PACK;
    auto *out = reinterpret_cast<typename Reader::Stored *>(address);
    int64_t rank = int64_t(blockIdx.x) * THREADS + threadIdx.x;
    int64_t head = min(reader.head(), count), body = (count - head) & -PACK;
    if (rank * PACK < body) {
        typename Reader::Stored values[PACK];
        reader.pack_at(head + rank * PACK, values);
        uint4 pack;
        memcpy(&pack, values, sizeof pack);
        __stwb(reinterpret_cast<uint4 *>(out + head) + rank, pack); // an assignment would be split up
    }
    if (rank < count - body) {
        int64_t index = rank < head ? rank : rank + body;
        out[index] = reader.at(index);
    }
}
