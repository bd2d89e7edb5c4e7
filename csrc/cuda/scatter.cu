// The scatter matrices, and their gradient.
#include "cuda/rows/gradient.cuh"
#include "cuda/rows/moments.cuh"
#include "cuda/rows/prepare.cuh"

namespace fcl::cuda {
namespace {

template <typename T>
struct Parts {
  Sizes sizes;
  Layout layout;
  Split split;
  T* data;

  FCL_DEVICE Moments<T> of(int64_t problem) const {
    return {data + problem * Moments<T>::elements(layout, split), split, layout};
  }
  FCL_DEVICE T scale() const { return 2 / T(sizes.rows); }
};

template <typename T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    moments_kernel(Parts<T> parts, Source<T> source, Sums sums) {
  const Block<T> block(parts.layout);
  const int count = parts.split.count;
  for (int64_t item = blockIdx.x; item < parts.sizes.batch * count; item += gridDim.x) {
    sum_moments(block, source, item / count, parts.of(item / count), item % count, sums);
  }
}

template <typename T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    totals_kernel(Parts<T> parts, Source<T> source, T* within, T* between, T* mean) {
  const Block<T> block(parts.layout);
  const int order = block.order, bands = (block.size + kBand - 1) / kBand;
  for (int64_t item = blockIdx.x; item < parts.sizes.batch * bands; item += gridDim.x) {
    const int64_t problem = item / bands;
    const Moments<T> moments = parts.of(problem);
    const T scale = moments.load_mean(block) ? parts.scale() : T(NAN);
    if (mean && item % bands == 0 && thread() < order) {
      T* const out = mean + 2 * problem * order + thread();
      // Only a pair's mean is not measured from the first row.
      const T first = Reader<T>(source.z1, problem)(0, thread());
      out[0] =
          source.paired ? block.origin()[thread()] : divided(first, source.divisor(problem, 0));
      out[order] = block.offset()[thread()] + (source.paired ? T(0) : block.origin()[thread()]);
    }
    const auto write_mirrored = [&](T* all, int i, int j, const Tile<T>& tile) {
      T* const out = all + problem * order * order;
      for_each_entry([&](int r, int c) {
        if (i + r >= order || j + c > i + r) return;
        out[(i + r) * order + j + c] = out[(j + c) * order + i + r] = scale * tile[r][c];
      });
    };
    for_each_tile_of_band(item % bands, block.size, true, [&](int i, int j) {
      write_mirrored(within, i, j, moments.total_within(i, j));
      write_mirrored(between, i, j, moments.total_between(block, i, j));
    });
    __syncthreads();
  }
}

template <typename T>
FCL_DEVICE Slopes<T> slopes_of(const Block<T>& block, T* all, int64_t problem) {
  T* const own = all + 2 * problem * block.square();
  return {block.matrix(own), block.matrix(own + block.square())};
}

template <typename T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    slopes_kernel(Parts<T> parts, Input grad_within, Input grad_between, T* slopes) {
  const Block<T> block(parts.layout);
  for (int64_t item = blockIdx.x; item < 2 * parts.sizes.batch; item += gridDim.x) {
    const Reader<T> grad(item % 2 == 0 ? grad_within : grad_between, item / 2);
    const Matrix<T> out = block.matrix(slopes + item * block.square());
    for_each_quad(block.size, block.size, [&](int i, int j) {
      const int end = i < block.order ? block.order : 0;
      Quad<T> entries = grad.four(i, j, end);
      const Quad<T> mirrored = grad.transposed().four(i, j, end);
      unrolled<4>([&](int c) { entries[c] = (entries[c] + mirrored[c]) * (parts.scale() / 2); });
      store_quad(out[i] + j, entries);
    });
  }
}

template <typename T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    gradient_kernel(Parts<T> parts, Layout layout, Split split, Source<T> source, T* all_slopes,
                    Input shift, Output gradient) {
  const Block<T> block(layout);
  for (int64_t item = blockIdx.x; item < parts.sizes.batch * split.count; item += gridDim.x) {
    const int64_t problem = item / split.count;
    const Split::Range range = split[item % split.count];
    const Slopes<T> slopes = slopes_of(block, all_slopes, problem);
    parts.of(problem).load_mean(block);
    if (shift.data) {
      if (thread() < block.order)
        block.offset()[thread()] -= Reader<T>(shift, problem)(0, thread());
      __syncthreads();
    }
    write_row_gradients(block, source, problem, range, slopes, gradient);
  }
}

template <typename T>
Parts<T> sum_parts(const Context& context, const Card& card, const Source<T>& source, Sums sums) {
  const Sizes sizes = source.sizes;
  const Layout layout = Layout::fit<T>(card, sizes.columns, 0, 2);
  const Split split = Split::into(card.multiprocessors / sizes.batch, sizes.rows);
  const Parts<T> parts{sizes, layout, split,
                       allocate<T>(context, sizes.batch * Moments<T>::elements(layout, split))};
  launch(context, layout.grid<T>(card.blocks_for(sizes.batch * split.count, layout.threads)),
         moments_kernel<T>, parts, source, sums);
  return parts;
}

}  // namespace

void scatter(const Context& context, const Embeddings& z, bool normalize, void* within,
             void* between, void* mean) {
  in_compute_type(z.z1, [&](auto zero) {
    using T = decltype(zero);
    const Card card = Card::current();
    const Source<T> source = prepare<T>(context, z, normalize);
    const Parts<T> parts = sum_parts(context, card, source, Sums::kBoth);
    const Layout& layout = parts.layout;
    const int64_t bands = z.sizes.batch * divide_up(layout.size, kBand);
    launch(context, layout.grid<T>(card.blocks_for(bands, layout.threads)), totals_kernel<T>, parts,
           source, static_cast<T*>(within), static_cast<T*>(between), static_cast<T*>(mean));
  });
}

void scatter_backward(const Context& context, const Embeddings& z, bool normalize,
                      Input grad_within, Input grad_between, Input shift, Output gradient) {
  in_compute_type(z.z1, [&](auto zero) {
    using T = decltype(zero);
    const Card card = Card::current();
    const Sizes sizes = z.sizes;
    const Source<T> source = prepare<T>(context, z, normalize);
    const Parts<T> parts = sum_parts(context, card, source, Sums::kNeither);
    const Layout layout = Layout::fit<T>(card, sizes.columns, 0, 4);
    T* const slopes = allocate<T>(context, 2 * sizes.batch * layout.square());
    launch(context, {card.blocks_for(2 * sizes.batch, layout.threads), layout.threads, 0},
           slopes_kernel<T>, parts, grad_within, grad_between, slopes);
    const Split split = gradient_split(card, sizes.batch, sizes.rows);
    launch(context, layout.grid<T>(card.blocks_for(sizes.batch * split.count, layout.threads)),
           gradient_kernel<T>, parts, layout, split, source, slopes, shift, gradient);
  });
}

}  // namespace fcl::cuda
