// Matrices that a block works on together, in 4 x 4 register tiles.
//
// Both sides are padded with zeros to a multiple of four. Every block-wide function in this library
// expects its operands to be ready on entry and, unless it says otherwise, ends with a barrier.
#pragma once

#include "cuda/block/team.cuh"

namespace fcl::cuda {

template <typename T>
struct Quad {
  T at[4];
  FCL_DEVICE T& operator[](int i) { return at[i]; }
  FCL_DEVICE const T& operator[](int i) const { return at[i]; }
};

// Unrolled, because an array stays in registers only while its indices are constants.
template <int kCount, typename Body>
FCL_DEVICE void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) body(i);
}

FCL_DEVICE Quad<float> load_quad(const float* aligned) {
  const float4 all = *reinterpret_cast<const float4*>(aligned);
  return {{all.x, all.y, all.z, all.w}};
}

FCL_DEVICE Quad<double> load_quad(const double* aligned) {
  const double2* const halves = reinterpret_cast<const double2*>(aligned);
  const double2 low = halves[0], high = halves[1];
  return {{low.x, low.y, high.x, high.y}};
}

// As one integer, because nvcc splits most stores of a float4 to shared memory into four.
FCL_DEVICE void store_16_bytes(void* aligned, uint64_t low, uint64_t high) {
  using Bits __attribute__((may_alias)) = unsigned __int128;
  *static_cast<Bits*>(aligned) = Bits{high} << 64 | low;
}

FCL_DEVICE void store_quad(float* aligned, const Quad<float>& all) {
  store_16_bytes(aligned, uint64_t{__float_as_uint(all[1])} << 32 | __float_as_uint(all[0]),
                 uint64_t{__float_as_uint(all[3])} << 32 | __float_as_uint(all[2]));
}

FCL_DEVICE void store_quad(double* aligned, const Quad<double>& all) {
  store_16_bytes(aligned, __double_as_longlong(all[0]), __double_as_longlong(all[1]));
  store_16_bytes(aligned + 2, __double_as_longlong(all[2]), __double_as_longlong(all[3]));
}

template <typename Body>
FCL_DEVICE void for_each_entry(Body body) {
  unrolled<4>([&](int r) { unrolled<4>([&](int c) { body(r, c); }); });
}

template <typename T>
struct Tile {
  Quad<T> row[4];
  FCL_DEVICE Quad<T>& operator[](int r) { return row[r]; }
  FCL_DEVICE const Quad<T>& operator[](int r) const { return row[r]; }

  FCL_DEVICE Tile transposed() const {
    Tile result;
    for_each_entry([&](int r, int c) { result[r][c] = row[c][r]; });
    return result;
  }

  FCL_DEVICE Tile operator*(T factor) const {
    Tile result;
    for_each_entry([&](int r, int c) { result[r][c] = row[r][c] * factor; });
    return result;
  }

  FCL_DEVICE Tile operator+(const Tile& other) const {
    Tile result;
    for_each_entry([&](int r, int c) { result[r][c] = row[r][c] + other[r][c]; });
    return result;
  }
};

// Lies in shared or in global memory.
template <typename T>
struct Matrix {
  T* data;
  int stride;

  FCL_DEVICE T* operator[](int i) const { return data + i * stride; }

  FCL_DEVICE Tile<T> tile(int i, int j) const {
    Tile<T> result;
    unrolled<4>([&](int r) { result[r] = load_quad((*this)[i + r] + j); });
    return result;
  }

  FCL_DEVICE void store(int i, int j, const Tile<T>& tile) const {
    unrolled<4>([&](int r) { store_quad((*this)[i + r] + j, tile[r]); });
  }

  // Takes a tile on or below the diagonal, and leaves the matrix exactly symmetric.
  FCL_DEVICE void store_mirrored(int i, int j, Tile<T> tile) const {
    if (i == j) {
      for_each_entry([&](int r, int c) { tile[r][c] = r < c ? tile[c][r] : tile[r][c]; });
    } else {
      store(j, i, tile.transposed());
    }
    store(i, j, tile);
  }
};

// For matrices of one stride. `?:` would choose between their addresses, and so keep them in
// memory.
template <typename T>
FCL_DEVICE Matrix<T> either(bool first, Matrix<T> a, Matrix<T> b) {
  return {first ? a[0] : b[0], a.stride};
}

template <typename T>
struct Transposed {
  Matrix<T> matrix;
  FCL_DEVICE Tile<T> tile(int i, int j) const { return matrix.tile(j, i).transposed(); }
};

template <typename T>
FCL_DEVICE Transposed<T> transposed(Matrix<T> matrix) {
  return {matrix};
}

// The tile at (i, j) of left * right, summed over first <= k < last, which are multiples of four.
template <typename Left, typename T>
FCL_DEVICE Tile<T> product(const Left& left, Matrix<T> right, int i, int j, int first, int last) {
  Tile<T> sum{};
#pragma unroll 1
  for (int k = first; k < last; k += 4) {
    const Tile<T> a = left.tile(i, k), b = right.tile(k, j);
    unrolled<4>(
        [&](int s) { for_each_entry([&](int r, int c) { sum[r][c] += a[r][s] * b[s][c]; }); });
  }
  return sum;
}

// A warp takes a patch of 16 x 32 entries, each half of it 8 x 32. Its loads of either operand of a
// product then meet no bank twice. No barrier follows.
template <bool kLower, typename Body>
FCL_DEVICE void for_each_tile_in(int first_row, int rows, int columns, Body body) {
  const int down = 4 * (lane() % 2 + lane() / 16 * 2), across = 4 * (lane() / 2 % 8);
  int row = first_row, patch = warp();
  while (row < rows) {
    const int patches = ((kLower ? least(row + 16, columns) : columns) + 31) / 32;
    if (patch >= patches) {
      patch -= patches;
      row += 16;
      continue;
    }
    const int i = row + down, j = 32 * patch + across;
    if (i < rows && j < columns && (!kLower || j <= i)) body(i, j);
    patch += warps();
  }
}

template <typename Body>
FCL_DEVICE void for_each_tile(int rows, int columns, Body body) {
  for_each_tile_in<false>(0, rows, columns, body);
}

template <typename Body>
FCL_DEVICE void for_each_lower_tile(int size, Body body) {
  for_each_tile_in<true>(0, size, size, body);
}

// Sets a square matrix from tile(i, j).
template <typename T, typename Source>
FCL_DEVICE void assign(Matrix<T> out, int size, Source tile) {
  for_each_tile(size, size, [&](int i, int j) { out.store(i, j, tile(i, j)); });
  __syncthreads();
}

// As `assign`, but asks only for the tiles on and below the diagonal.
template <typename T, typename Source>
FCL_DEVICE void assign_symmetric(Matrix<T> out, int size, Source tile) {
  for_each_lower_tile(size, [&](int i, int j) { out.store_mirrored(i, j, tile(i, j)); });
  __syncthreads();
}

template <typename T, typename Source>
FCL_DEVICE void copy(Matrix<T> out, int size, const Source& source) {
  assign(out, size, [&](int i, int j) { return source.tile(i, j); });
}

template <typename T>
FCL_DEVICE void fill(Matrix<T> out, int size, T value) {
  Tile<T> tile;
  for_each_entry([&](int r, int c) { tile[r][c] = value; });
  assign(out, size, [&](int, int) { return tile; });
}

// Calls body(i, j) for each row i and every fourth column j. No barrier follows.
template <typename Body>
FCL_DEVICE void for_each_quad(int rows, int columns, Body body) {
  const int quads = columns / 4, step = threads() / quads, j = 4 * (thread() % quads);
  if (thread() >= step * quads) return;
  for (int i = thread() / quads; i < rows; i += step) body(i, j);
}

}  // namespace fcl::cuda
