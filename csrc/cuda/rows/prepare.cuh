// What a Source needs before its first panel: the weights' shares, the rows' lengths, the classes
// and their means. Each sum has an order that the shapes and labels alone decide.
#pragma once

#include "cuda/rows/sources.cuh"

namespace fcl::cuda {
namespace {  // Each file that launches these kernels has its own.

constexpr int kPrepareThreads = 256;
constexpr int kLaneColumns = 4, kBlockColumns = kLaneColumns * kWarp;

FCL_DEVICE int64_t label_of(const Labels& labels, int64_t sample) {
  return labels.data[sample * labels.stride];
}

// Which of the 32 samples from `first` on have a label.
template <typename T>
FCL_DEVICE unsigned members_among(const Source<T>& source, int64_t first, int64_t label) {
  const int64_t sample = first + lane();
  return __ballot_sync(kWholeWarp,
                       sample < source.samples && label_of(source.labels, sample) == label);
}

template <typename T>
FCL_DEVICE void find_head(const Source<T>& source, int sample) {
  const int64_t label = label_of(source.labels, sample);
  int head = -1;
  T count = 0;
  for (int first = 0; first < source.samples && (head < 0 || head == sample); first += kWarp) {
    const unsigned members = members_among(source, first, label);
    if (head < 0 && members != 0) head = first + __ffs(members) - 1;
    if (members >> lane() & 1) count += source.weight(first + lane());
  }
  count = team_sum(count, kWarp);
  if (lane() != 0) return;
  source.heads[sample] = head;
  source.counts[sample] = count;
}

// One block. A negative weight makes every share NaN.
template <typename T>
__global__ void __launch_bounds__(kMaxThreads) shares_kernel(Source<T> source) {
  const Reader<double> weights(source.weights, 0);
  double* const scratch = reinterpret_cast<double*>(shared_memory);
  double total = 0;
  for (int64_t i = thread(); i < source.samples; i += threads()) {
    total += weights(0, i) < 0 ? double(NAN) : weights(0, i);
  }
  total = block_sum(total, scratch);
  for (int64_t i = thread(); i < source.samples; i += threads()) {
    const double share = total == 0 ? 0 : weights(0, i) / total * source.samples;
    source.shares[i] = is_finite(total) ? T(share) : T(NAN);
  }
}

// A warp takes a row.
template <typename T>
__global__ void __launch_bounds__(kPrepareThreads)
    rows_kernel(Source<T> source, int64_t items, const int* only) {
  const int64_t step = int64_t{gridDim.x} * warps();
  for (int64_t item = int64_t{blockIdx.x} * warps() + warp(); item < items; item += step) {
    if (source.labels.data && item < source.samples) find_head(source, item);
    const int64_t problem = item / source.all_rows(), row = item % source.all_rows();
    if (!source.divisors || (only && !only[problem])) continue;
    const int view = row >= source.sizes.rows;
    const Reader<T> z = source.view(view, problem).from_row(row - view * source.sizes.rows);
    const T length =
        row_divisor<T>(kWarp, source.sizes.columns, [&](int64_t j) { return z(0, j); });
    if (lane() == 0) source.divisors[item] = source.divisor_for(row, length);
  }
}

// A block takes some columns of a class, and its warps share the members. Left to itself, ptxas
// would spill to fit a fourth block.
template <typename T>
__global__ void __launch_bounds__(kPrepareThreads, 3)
    means_kernel(Source<T> source, const int* only) {
  const Matrix<T> sums{reinterpret_cast<T*>(shared_memory), kBlockColumns};
  const int64_t samples = source.samples, columns = source.sizes.columns;
  const int64_t bands = divide_up(columns, kBlockColumns);
  for (int64_t item = blockIdx.x; item < source.sizes.batch * samples * bands; item += gridDim.x) {
    const int64_t problem = item / bands / samples, head = item / bands % samples;
    if ((only && !only[problem]) || source.head(head) != head) continue;

    const int64_t left = item % bands * kBlockColumns;
    const Reader<T> reader(source.z1, problem);
    const auto unit = [&](int64_t row, int q) {
      const int64_t j = left + q * kWarp + lane();
      return j < columns ? divided(reader(row, j), source.divisor(problem, row)) : T(0);
    };
    // Summing from the class's own first row makes the mean of equal rows exact.
    T own[kLaneColumns], sum[kLaneColumns] = {};
    unrolled<kLaneColumns>([&](int q) { own[q] = unit(head, q); });
    const bool labelled = source.labels.data != nullptr;
    const int64_t label = labelled ? label_of(source.labels, head) : 0;
    for (int64_t first = head + warp() * kWarp; first < (labelled ? samples : head + 1);
         first += threads()) {
      unsigned members = labelled ? members_among(source, first, label) : 1u;
      for (; members != 0; members &= members - 1) {
        const int64_t member = first + __ffs(members) - 1;
        const T weight = source.weight(member);
        for (int64_t row = member; row < source.sizes.rows; row += samples) {
          unrolled<kLaneColumns>([&](int q) { sum[q] += weight * (unit(row, q) - own[q]); });
        }
      }
    }
    unrolled<kLaneColumns>([&](int q) { sums[warp()][q * kWarp + lane()] = sum[q]; });
    __syncthreads();

    if (warp() < kLaneColumns && left + thread() < columns) {
      T total = 0;
      for (int part = 0; part < warps(); ++part) total += sums[part][thread()];
      const T mean = (unit(head, warp()) - unit(0, warp())) + source.per_class_row(total, head);
      const bool valid = label >= 0 && label < source.labels.classes;
      source.mean(problem, head)[left + thread()] = valid ? mean : T(NAN);
    }
    __syncthreads();
  }
}

// A pair of views that is read by whole rows is normalised on the way, and needs only its weights.
// Problems that `only` leaves out are skipped.
template <typename T>
Source<T> prepare(const Context& context, const Embeddings& z, bool normalize = false,
                  bool by_columns = false, const int* only = nullptr) {
  Source<T> source{z, normalize, nullptr, nullptr, nullptr, nullptr, nullptr};
  const Card card = Card::current();
  if (z.weights.data) {
    source.shares = allocate<T>(context, z.samples);
    launch(context, {1, kMaxThreads, kWarp * sizeof(double)}, shares_kernel<T>, source);
  }
  const bool divides = (normalize || z.weights.data) && (by_columns || !z.paired);
  const int64_t rows = divides ? z.sizes.batch * source.all_rows() : z.samples;
  if (divides) source.divisors = allocate<T>(context, rows);
  if (z.labels.data) {
    source.heads = allocate<int>(context, z.samples);
    source.counts = allocate<T>(context, z.samples);
  }
  if (divides || z.labels.data) {
    const int64_t blocks =
        card.blocks_for(divide_up(rows, kPrepareThreads / kWarp), kPrepareThreads);
    launch(context, {blocks, kPrepareThreads, 0}, rows_kernel<T>, source, rows, only);
  }
  if (z.paired) return source;

  const int64_t classes = z.sizes.batch * z.samples;
  source.means = allocate<T>(context, classes * z.sizes.columns);
  const int64_t items = classes * divide_up(z.sizes.columns, kBlockColumns);
  const size_t shared_bytes = kPrepareThreads / kWarp * kBlockColumns * sizeof(T);
  launch(context, {card.blocks_for(items, kPrepareThreads), kPrepareThreads, shared_bytes},
         means_kernel<T>, source, only);
  return source;
}

}  // namespace
}  // namespace fcl::cuda
