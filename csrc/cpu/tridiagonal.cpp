#include "cpu/tridiagonal.h"

#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

// The number of bands must not depend on the threads'.
constexpr Index kBands = 8;

// A triangle beyond the cache is only read in each step, and updated once for a panel of steps.
template <class T>
constexpr Index kPanelsFrom = sizeof(T) == 8 ? 640 : 896;
constexpr Index kPanelSteps = 24;

// From this size on, reflectors reach many vectors sooner in blocks, as matrix products.
constexpr Index kBlockedFrom = 256;
constexpr Index kBlockReflectors = 64;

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
  // An odd bottom takes in one more row. It is spent, and u is zero there.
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

// The same pass with no update. u must be zero from `bottom` to the end of its vector.
template <class T>
void multiply(View<T> a, Index top, Index bottom, const T* __restrict u, T* __restrict p) {
  constexpr int L = kLanes<T>, kRows = std::min(L, 8);
  for (Index r = top; r < bottom; r += kRows) {
    const T* rows[kRows];
    Vec<T> dots[kRows] = {};
    for (int k = 0; k < kRows; ++k) rows[k] = a.row(std::min(r + k, bottom - 1));
    const Index tile = r & -L;
    for (Index c = 0; c < tile; c += L) {
      Vec<T> sum = load(p + c);
      for (int k = 0; k < kRows; ++k) {
        const Vec<T> x = load(rows[k] + c);
        sum += u[r + k] * x;
        dots[k] += x * load(u + c);
      }
      store(p + c, sum);
    }
    for (int k = 0; k < kRows; ++k)
      p[r + k] = sum_lanes(dots[k] + load(rows[k] + tile) * load(u + tile));
  }
}

// Calls pass(top, bottom, sums) on bands of the leading `size` rows, and adds their sums up in the
// first row of p.
template <class T, class Pass>
void sweep(Index size, View<T> p, const Pass& pass) {
  if (size < kBandedFrom) return pass(0, size, p.row(0));
  const auto edge = [&](Index band) {
    const auto row = static_cast<Index>(size * std::sqrt(static_cast<double>(band) / kBands));
    return std::min(size, round_up(row, kLanes<T>));
  };
  parallel_for(kBands, 2.0 * size * size, [&](Index begin, Index end) {
    for (Index turn = begin; turn < end; ++turn) {
      // Each step starts where the last one ended, which is still in the cache.
      const Index band = size % 2 ? turn : begin + end - 1 - turn;
      std::fill_n(p.row(band), size, T{0});
      pass(edge(band), edge(band + 1), p.row(band));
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

// Reduces the last kPanelSteps of the leading `size` rows, and then updates those above them.
template <class T>
void reduce_panel(View<T> a, Index size, double* diagonal, double* coupling, View<T> sums) {
  constexpr Index K = kPanelSteps;
  // The rows of V, W and V again, so that V^T W + W^T V is one product.
  const Matrix<T> panel(3 * K, size);
  const auto v = [&](Index k) { return panel.row(k); };
  const auto w = [&](Index k) { return panel.row(K + k); };
  const auto subtract = [&](T* __restrict x, Index length, Index k, T of_v, T of_w) {
    const T* __restrict first = v(k), * __restrict second = w(k);
    for (Index c = 0; c < length; ++c) x[c] = x[c] - of_v * first[c] - of_w * second[c];
  };
  for (Index step = 0; step < K; ++step) {
    const Index i = size - 1 - step;
    T *u = a.row(i), *p = sums.row(0);
    for (Index k = 0; k < step; ++k) subtract(u, i + 1, k, w(k)[i], v(k)[i]);
    diagonal[i] = u[i];
    coupling[i] = make_reflector(u, i);
    sweep(i, sums, [&](Index top, Index bottom, T* own) { multiply(a, top, bottom, u, own); });
    for (Index k = 0; k < step; ++k) subtract(p, i, k, dot(w(k), u, i), dot(v(k), u, i));
    add_scaled(p, -dot(p, u, i) / 2, u, i);
    std::copy_n(p, i, w(step));
    std::copy_n(u, i, v(step));
    std::copy_n(u, i, v(2 * K + step));
  }
  const Index rest = size - K;
  gemm<T>(a.block(0, 0, rest, rest), panel.block(0, 0, 2 * K, rest).transposed(),
          panel.block(K, 0, 2 * K, rest), Product{}.times(-1).added().lower());
  for (Index i = 0; i < rest; i += kLanes<T>) {
    const Index tile = std::min<Index>(kLanes<T>, rest - i);
    mirror_lower(a.block(i, i, tile, tile));
  }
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

// The reflectors in V's rows, first to last, come to I - V^T S^-1 V, where S has ones on its
// diagonal and the entries of V V^T below it.
template <class T>
void reflect_block(View<const T> reflectors, Index top, Index count, View<T> vectors) {
  const Index reach = top + count - 1;
  const Matrix<T> v = copy_of<T>(reflectors.block(top, 0, count, reach));
  for (Index i = 0; i < count; ++i) std::fill(v.row(i) + top + i, v.row(i) + reach, T{0});
  const Matrix<T> overlaps = product<T>(v, v.transposed(), Product{}.lower()),
                  inverse(count, count);
  fill<T>(inverse, 0);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j)
      add_scaled(inverse.row(i), -overlaps(i, j), inverse.row(j), j + 1);
    inverse(i, i) = 1;
  }
  const View<T> reached = vectors.block(0, 0, reach, vectors.cols);
  const Matrix<T> along =
      product<T>(inverse, product<T>(v, reached), Product{}.left(Shape::kLower));
  gemm<T>(reached, v.transposed(), along, Product{}.times(-1).added());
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
  const View<T> sums = work.block(3, 0, bands, n);
  Index size = n;
  for (; size >= kPanelsFrom<T>; size -= kPanelSteps)
    reduce_panel<T>(a, size, diagonal, coupling, sums);
  for (Index i = size - 1;; --i) {
    T* row = a.row(i);
    const T vi = v[i], wi = w[i];
    diagonal[i] = row[i] - 2 * vi * wi;
    if (i == 0) break;
    for (Index c = 0; c < i; c += L) {
      store(u + c, load(row + c) - vi * load(w + c) - wi * load(v + c));
    }
    coupling[i] = make_reflector(u, i);
    sweep(i, sums, [&](Index top, Index bottom, T* own) {
      update_and_multiply<T>(a, top, bottom, v, w, u, own);
    });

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
  const Index n = vectors.rows;
  if (n >= kBlockedFrom && vectors.cols >= 2 * kBlockReflectors) {
    const View<T> padded = vectors.block(0, 0, n, vectors.padded_cols());
    for (Index top = 0; top < n; top += kBlockReflectors) {
      reflect_block<T>(reflectors_, top, std::min(kBlockReflectors, n - top), padded);
    }
    return;
  }
  constexpr void (*kKernels[])(View<const T>, T*, Index) = {
      reflect_strip<T, 1>, reflect_strip<T, 2>, reflect_strip<T, 3>, reflect_strip<T, 4>};
  const double work = static_cast<double>(vectors.rows) * vectors.rows * vectors.cols;
  const Index width = vectors.padded_cols() / L;
  // Four vectors are a whole number of cache lines, which threads must not share.
  parallel_for(ceil_div(width, 4), work < kWorkPerThread ? 0 : work, [&](Index begin, Index end) {
    for (Index strip = begin; strip < end; ++strip) {
      const auto kernel = kKernels[std::min<Index>(4, width - 4 * strip) - 1];
      kernel(reflectors_, vectors.data + 4 * strip * L, vectors.row_stride);
    }
  });
}

template class HouseholderReduction<float>;
template class HouseholderReduction<double>;

}  // namespace fcl::cpu
