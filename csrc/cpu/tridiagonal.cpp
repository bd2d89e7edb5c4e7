#include "cpu/tridiagonal.h"

namespace fcl::cpu {
namespace {

// Above this size a step is split into bands, whose number must not depend on the threads'.
constexpr Index kBandedFrom = 384;
constexpr Index kBands = 8;

// Scales the largest entry to about 1, exactly, so that no square overflows or vanishes.
template <class T>
double equilibrate(Matrix<T>& a) {
  const T peak = std::max(largest_magnitude(a), std::numeric_limits<T>::min());
  const T unit = std::ldexp(T{1}, std::ilogb(peak)), factor = 1 / unit;
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j <= i; j += kLanes<T>) store(a.row(i) + j, load(a.row(i) + j) * factor);
  }
  return unit;
}

// One pass over rows [top, bottom) does A -= v w^T + w v^T for the last reflector and p += A u for
// the next. It keeps the lower triangle and the whole of each vector-wide diagonal tile.
template <class T>
void update_and_multiply(View<T> a, Index top, Index bottom, const T* __restrict v,
                         const T* __restrict w, const T* __restrict u, T* __restrict p) {
  constexpr int L = kLanes<T>;
  for (Index r = top; r < bottom; r += 2) {
    T* __restrict first = a.row(r);
    T* __restrict second = a.row(r + 1);
    const T v0 = v[r], w0 = w[r], u0 = u[r], v1 = v[r + 1], w1 = w[r + 1], u1 = u[r + 1];
    Vec<T> x0, x1, dot0{}, dot1{};
    const auto step = [&](Index c) {
      const Vec<T> vc = load(v + c), wc = load(w + c);
      x0 = load(first + c) - v0 * wc - w0 * vc;
      x1 = load(second + c) - v1 * wc - w1 * vc;
      store(first + c, x0);
      store(second + c, x1);
    };
    const Index tile = r & -L;
    for (Index c = 0; c < tile; c += L) {
      step(c);
      store(p + c, load(p + c) + u0 * x0 + u1 * x1);
      dot0 += x0 * load(u + c);
      dot1 += x1 * load(u + c);
    }
    step(tile);
    p[r] = sum_lanes(dot0 + x0 * load(u + tile));
    p[r + 1] = sum_lanes(dot1 + x1 * load(u + tile));
  }
}

// p = A u over the leading `size` rows, while applying the pending update.
template <class T>
void sweep(View<T> a, Index size, const T* v, const T* w, const T* u, View<T> p) {
  constexpr int L = kLanes<T>;
  // An odd size takes in row `size` too. It is spent, and u is zero there.
  const Index even = round_up(size, 2);
  if (size < kBandedFrom) return update_and_multiply(a, 0, even, v, w, u, p.row(0));

  const auto edge = [&](Index band) {
    const auto row = static_cast<Index>(size * std::sqrt(static_cast<double>(band) / kBands));
    return std::min(even, round_up(row, L));
  };
  parallel_for(kBands, 2.0 * size * size, [&](Index begin, Index end) {
    for (Index band = begin; band < end; ++band) {
      std::fill_n(p.row(band), even, T{0});
      update_and_multiply(a, edge(band), edge(band + 1), v, w, u, p.row(band));
    }
  });
  for (Index band = 1; band < kBands; ++band) add_scaled(p.row(0), T{1}, p.row(band), size);
}

// Turns x into the u for which I - u u^T maps x onto its last coordinate, and returns that entry.
template <class T>
T make_reflector(T* x, Index size) {
  constexpr int L = kLanes<T>;
  const Index tail = (size - 1) & -L;
  const T last = x[size - 1];
  const Vec<T> positions = lane_numbers<T>() - static_cast<T>(size - 1 - tail);
  const Vec<T> ending = positions < 0 ? load(x + tail) : Vec<T>{};
  Vec<T> squares = ending * ending;
  for (Index c = 0; c < tail; c += L) squares += load(x + c) * load(x + c);
  const T others = sum_lanes(squares);

  // What is dropped is far below rounding, and would otherwise shrink into subnormal numbers.
  const bool reduced = others < kEpsilon<T> * kEpsilon<T> * kEpsilon<T> * kEpsilon<T>;
  const T norm = std::copysign(std::sqrt(others + last * last), last);
  const T factor = reduced ? 0 : 1 / std::sqrt(norm * (norm + last));
  for (Index c = 0; c < tail; c += L) store(x + c, load(x + c) * factor);
  store(x + tail, (positions == 0 ? broadcast(last + norm) : ending) * factor);
  return reduced ? last : -norm;
}

// Applies every reflector to a strip of columns. Each pass finishes one and measures the next.
template <class T, int Vectors>
void reflect_strip(View<const T> reflectors, T* strip, Index stride) {
  constexpr int L = kLanes<T>;
  const Index n = reflectors.rows;
  Vec<T> along[Vectors] = {};
  for (Index i = 0; i < n; ++i) {
    const T* u = reflectors.row(i);
    const T* next = reflectors.row(std::min(i + 1, n - 1));
    Vec<T> along_next[Vectors];
    for (int k = 0; k < Vectors; ++k) along_next[k] = next[i] * load(strip + i * stride + k * L);
    for (Index r = 0; r < i; ++r) {
      const T current = u[r], upcoming = next[r];
      for (int k = 0; k < Vectors; ++k) {
        const Vec<T> x = load(strip + r * stride + k * L) - current * along[k];
        store(strip + r * stride + k * L, x);
        along_next[k] += upcoming * x;
      }
    }
    for (int k = 0; k < Vectors; ++k) along[k] = along_next[k];
  }
}

}  // namespace

template <class T>
HouseholderReduction<T>::HouseholderReduction(Matrix<T> symmetric)
    : reflectors_(std::move(symmetric)) {
  constexpr int L = kLanes<T>;
  Matrix<T>& a = reflectors_;
  const Index n = a.rows;
  tridiagonal_ = {n, Scratch<double>(n), Scratch<double>(n)};
  double* diagonal = tridiagonal_.diagonal.data();
  double* coupling = tridiagonal_.coupling.data();
  const double unit = equilibrate(a);

  const Index bands = n > kBandedFrom ? kBands : 1;
  Matrix<T> work(3 + bands, a.padded_cols());
  fill<T>(work, 0);
  T *v = work.row(0), *w = work.row(1), *u = work.row(2), *p = work.row(3);
  for (Index i = n - 1;; --i) {
    T* row = a.row(i);
    const T vi = v[i], wi = w[i];
    diagonal[i] = row[i] - 2 * vi * wi;
    if (i == 0) break;
    for (Index c = 0; c < i; c += L) {
      store(u + c, load(row + c) - vi * load(w + c) - wi * load(v + c));
    }
    coupling[i] = make_reflector(u, i);
    sweep<T>(a, i, v, w, u, work.block(3, 0, bands, n));

    Vec<T> products{};
    for (Index c = 0; c < i; c += L) products += load(p + c) * load(u + c);
    const T half = sum_lanes(products) / 2;
    for (Index c = 0; c < i; c += L) {
      store(w + c, load(p + c) - half * load(u + c));
      store(row + c, load(u + c));
    }
    std::swap(u, v);
  }
  coupling[0] = 0;

  double bound = 0;
  for (Index i = 0; i < n; ++i) {
    const double below = i + 1 < n ? std::abs(coupling[i + 1]) : 0;
    bound = std::max(bound, std::abs(diagonal[i]) + std::abs(coupling[i]) + below);
  }
  const double ceiling = bound > 0 ? std::ldexp(2.0, std::ilogb(bound)) : 1;
  cpu::scale(diagonal, 1 / ceiling, n);
  cpu::scale(coupling, 1 / ceiling, n);
  scale_ = bound > 0 ? unit * ceiling : 0;
}

template <class T>
void HouseholderReduction<T>::apply(Matrix<T>& vectors) const {
  constexpr int L = kLanes<T>;
  constexpr void (*kKernels[])(View<const T>, T*, Index) = {
      reflect_strip<T, 1>, reflect_strip<T, 2>, reflect_strip<T, 3>, reflect_strip<T, 4>};
  const double work = static_cast<double>(vectors.rows) * vectors.rows * vectors.cols;
  const Index width = vectors.padded_cols() / L;
  // Four vectors are a whole number of cache lines, which threads must not share.
  parallel_for(ceil_div(width, 4), work / 4, [&](Index begin, Index end) {
    for (Index strip = begin; strip < end; ++strip) {
      const auto kernel = kKernels[std::min<Index>(4, width - 4 * strip) - 1];
      kernel(reflectors_, vectors.data + 4 * strip * L, vectors.row_stride);
    }
  });
}

template class HouseholderReduction<float>;
template class HouseholderReduction<double>;

}  // namespace fcl::cpu
