#include "cpu/fisher/scatter_factors.h"

#include "cpu/fisher/unit_rows.h"
#include "cpu/gemm.h"

namespace fcl::cpu {
namespace {

// A pass is bound by memory: an element takes as long as this many multiply-adds.
constexpr double kPassCost = 6;

// Beyond this the pool keeps no block, and faulting in a second copy of the rows would dominate.
constexpr double kMostBytesCopied = 16 << 20;

// Cuts samples into runs of whole vectors. Their number follows from the shapes alone, so that sums
// do not depend on the threads.
struct Slices {
  Slices(Index samples, Index least_samples) : samples(samples) {
    while (count < 64 && samples >= 2 * count * least_samples) count = Index{1} << ++halvings;
  }

  // Calls body(slice, begin, end).
  template <class Body>
  void for_each(double elements, const Body& body) const {
    const auto edge = [&](Index s) {
      return std::min(samples, round_up(samples * s >> halvings, 16));
    };
    parallel_for(count, kPassCost * elements, [&](Index first, Index last) {
      for (Index s = first; s < last; ++s) body(s, edge(s), edge(s + 1));
    });
  }

  Index samples, count = 1;
  int halvings = 0;  // A division would show in the time of a tiny problem.
};

// Adds each later block of `rows` rows to the first.
template <class T>
View<T> total(View<T> sums, Index rows) {
  const auto block = [&](Index top) { return sums.block(top, 0, rows, sums.cols); };
  for (Index top = rows; top < sums.rows; top += rows) add_scaled<T>(block(0), 1, block(top));
  return block(0);
}

// Rows centred on mean + share (last - mean) have, without the last, the scatter of all of them
// about their mean: it is the reflection that takes their weights to the last axis.
double last_share(double all_weights, double last_weight) {
  return 1 / (1 + std::sqrt(all_weights / last_weight));
}

// A class of no weight has sums of zero.
double per_size(double sum, double size) {
  return size == 0 ? 0 : sum / size;
}

// Loops over one or two views are unrolled.
template <class Body>
void with_view_count(Index count, const Body& body) {
  if (count == 1) return body(std::integral_constant<Index, 1>{});
  count == 2 ? body(std::integral_constant<Index, 2>{}) : body(count);
}

}  // namespace

template <class T>
View<T> ScatterFactors<T>::within_of(View<T> rows) const {
  return rows.block(0, 0, rows.rows - (z_.classes ? 0 : z_.samples()), rows.cols);
}

template <class T>
View<T> ScatterFactors<T>::between_of(View<T> rows, View<T> class_rows) const {
  const Index top = z_.classes ? 0 : rows.rows - z_.samples();
  return (z_.classes ? class_rows : rows).block(top, 0, z_.class_count() - 1, rows.cols);
}

template <class T>
Gradients<T> ScatterFactors<T>::gradients() const {
  if (gradient_.rows == 0) return {};
  return {within_of(gradient_), between_of(gradient_, class_gradient_)};
}

template <class T>
Matrix<T> ScatterFactors<T>::within_row_products() const {
  Matrix<T> products = gram<T>(within().transposed());
  if (!z_.classes) return products;
  const Index n = z_.samples();
  const View<T> of_means = products.block(products.rows - n, products.rows - n, n, n);
  std::vector<T> terms(group_count());
  for (Index i = 0; i < n; ++i) {
    const double size = class_size(group_of(i));
    terms[group_of(i)] += static_cast<T>(per_size(weight_of(i) * of_means(i, i), size * size));
  }
  for (Index i = 0; i < n; ++i) {
    const Index own = group_of(i);
    for (Index j = 0; j < n; ++j) {
      if (group_of(j) == own) of_means(i, j) += terms[own] * (root_of(i) * root_of(j));
    }
  }
  return products;
}

template <class T>
ScatterFactors<T>::ScatterFactors(Embeddings<T> z, bool normalize, View<T> gradient)
    : z_(z),
      normalize_(normalize),
      gradient_(gradient),
      mean_(2, z.width()),
      inverse_norms_(z.views.count, z.samples()) {
  const Index n = z.samples(), d = z.width(), all_rows = z.views.count * n, groups = group_count();
  const double elements = static_cast<double>(all_rows) * d;
  const double views = z.views.count;
  mean_weight_ = std::sqrt(2.0 / n) / views;
  contrast_weight_ = static_cast<T>(mean_weight_ * std::sqrt(views));
  centring_ = static_cast<T>((1 - last_share(views, 1)) / views);
  last_class_share_ = last_share(n, class_size(z.class_count() - 1));
  const bool in_gradient =
      gradient.rows > 0 && elements * sizeof(T) > kMostBytesCopied && d % kLanes<T> == 0;
  if (!in_gradient) storage_ = Matrix<T>(all_rows, d);
  rows_ = in_gradient ? gradient : storage_;
  if (z.classes) class_rows_ = Matrix<T>(groups, d);
  if (z.classes && gradient.rows > 0) class_gradient_ = Matrix<T>(groups, d);

  // Measuring from one row keeps a large mean from swallowing the spread.
  T* const origin = mean_.row(0);
  T scales[kLanes<T>] = {1};
  const Input<T> typical = z.views[0].block(z.weights ? z.weights->heaviest_sample : 0, 0, 1, d);
  if (normalize) find_inverse_norms<T>(scales, typical);
  scaled_copy(origin, scales[0], typical.data, d);

  const Slices slices(n, std::max<Index>(32, 8 * groups));
  Matrix<double> sums(slices.count * groups, mean_.padded_cols());
  slices.for_each(elements, [&](Index slice, Index begin, Index end) {
    const View<double> own = sums.block(slice * groups, 0, groups, sums.cols);
    fill(own, 0);
    for (Index i = begin; i < end; i += kLanes<T>) {
      reflect(i, std::min(end, i + kLanes<T>), origin, own);
    }
  });

  const Matrix<T> centres = find_centres(total<double>(sums, groups));
  Slices(n, 32).for_each(elements, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T* mean = rows_.row(all_rows - n + i);
      const T *centre = centres.row(group_of(i)),
              weight = static_cast<T>(mean_weight_) * root_of(i);
      for (Index j = 0; j < d; j += kLanes<T>) {
        store(mean + j, (load(mean + j) - load(centre + j)) * weight);
      }
    }
  });
}

// For at most kLanes samples, writes the contrasts and, in the place of each mean, the sum of the
// views less the origin. Adds that, weighted, to the row of `sums` for the sample's group.
template <class T>
void ScatterFactors<T>::reflect(Index begin, Index end, const T* origin, View<double> sums) {
  const Index n = z_.samples(), d = z_.width(), step = n * rows_.row_stride;
  // A loop of their own keeps the products from fusing with the subtractions below, after which
  // equal rows would no longer cancel exactly.
  for (Index v = 0; v < z_.views.count; ++v) {
    const Input<T> view = z_.views[v];
    T* scales = inverse_norms_.row(v);
    if (normalize_) find_inverse_norms<T>(scales + begin, view.block(begin, 0, end - begin, d));
    for (Index i = begin; i < end; ++i) {
      T* unit = rows_.row(v * n + i);
      const T *row = view.row(i), scale = normalize_ ? scales[i] : 1;
      along_row<T>(d, [&](Index j, auto get, auto put) { put(unit + j, get(row + j) * scale); });
    }
  }
  with_view_count(z_.views.count, [&](auto count) {
    const Index views = count;
    const T centring = centring_;
    for (Index i = begin; i < end; ++i) {
      const T weight = contrast_weight_ * root_of(i), in_sum = weight_of(i);
      T *first = rows_.row(i), *mean = first + (views - 1) * step;
      double* sum = sums.row(group_of(i));
      for (Index j = 0; j < d; j += kLanes<T>) {
        const Vec<T> last = load(mean + j);
        Vec<T> apart{};
        for (Index v = 0; v < views - 1; ++v) apart += load(first + v * step + j) - last;
        for (Index v = 0; v < views - 1; ++v) {
          T* at = first + v * step + j;
          store(at, ((load(at) - last) - apart * centring) * weight);
        }
        const Vec<T> together = apart + (last - load(origin + j)) * T(views);
        store(mean + j, together);
        add_widened<T>(sum + j, together * in_sum);
      }
    }
  });
}

// What to take from the samples' sums in each group. With labels this also writes B.
template <class T>
Matrix<T> ScatterFactors<T>::find_centres(View<double> sums) {
  const Index n = z_.samples(), d = z_.width(), groups = sums.rows;
  Matrix<T> centres(groups, d);
  const Scratch<double> centre(d);
  std::fill_n(centre.data(), d, 0.0);
  for (Index g = 0; g < groups; ++g) add_scaled(centre.data(), 1.0, sums.row(g), d);
  for (Index j = 0; j < d; ++j) mean_(1, j) = static_cast<T>(centre[j] / (n * z_.views.count));
  const double share = last_class_share_;
  const auto centre_on = [&](const auto* last) {
    for (Index j = 0; j < d; ++j) {
      const double mean = centre[j] / n;
      centre[j] = mean + share * (last[j] - mean);
    }
  };
  if (!z_.classes) {
    centre_on(rows_.row(rows_.rows - 1));
    std::copy_n(centre.data(), d, centres.data);
    return centres;
  }
  for (Index g = 0; g < groups; ++g) {
    const double size = class_size(g) == 0 ? 1 : class_size(g);
    for (Index j = 0; j < d; ++j) centres.row(g)[j] = static_cast<T>(sums.row(g)[j] /= size);
  }
  centre_on(sums.row(groups - 1));
  for (Index g = 0; g < groups; ++g) {
    const double weight = mean_weight_ * std::sqrt(class_size(g));
    T* row = class_rows_.row(g);
    for (Index j = 0; j < d; ++j) row[j] = static_cast<T>(weight * (sums.row(g)[j] - centre[j]));
  }
  return centres;
}

// What B's gradient adds to that of each mean in a group, for a weight of 1. A class's mean gets
// none from W, since the deviations from it sum to zero.
template <class T>
Matrix<T> ScatterFactors<T>::find_pulls() const {
  const Index d = z_.width(), last = z_.class_count() - 1;
  const View<T> between = gradients().between;
  const Slices slices(last, 32);
  Matrix<T> sums(slices.count, d), pulls(group_count(), d);
  slices.for_each(1.0 * last * d, [&](Index slice, Index begin, Index end) {
    T* sum = sums.row(slice);
    std::fill_n(sum, d, T{0});
    for (Index c = begin; c < end; ++c) {
      T* row = between.row(c);
      const T root = z_.classes ? static_cast<T>(std::sqrt(class_size(c))) : root_of(c);
      along_row<T>(d, [&](Index j, auto get, auto put) {
        put(sum + j, get(sum + j) + root * get(row + j));
      });
    }
  });
  const T* sum = total<T>(sums, 1).data;
  const double share = last_class_share_;
  // The last class has no row in B, but there is room for one.
  scaled_copy(between.row(last), static_cast<T>(per_size(-share, std::sqrt(class_size(last)))), sum,
              d);
  for (Index g = 0; g < pulls.rows; ++g) {
    scaled_copy(pulls.row(g), static_cast<T>((share - 1) / z_.samples()), sum, d);
    if (!z_.classes) break;
    add_scaled(pulls.row(g), static_cast<T>(per_size(1, std::sqrt(class_size(g)))), between.row(g),
               d);
  }
  return pulls;
}

template <class T>
void ScatterFactors<T>::reflect_back(Index begin, Index end, Input<T> pulls) const {
  const Index n = z_.samples(), d = z_.width(), step = n * gradient_.row_stride;
  with_view_count(z_.views.count, [&](auto count) {
    const Index views = count;
    const T centring = centring_;
    for (Index i = begin; i < end; ++i) {
      const T root = root_of(i), weight = contrast_weight_ * root;
      // The last view's share of the contrasts comes to the same weight as that of the mean.
      const T of_mean = static_cast<T>(mean_weight_) * root;
      T *first = gradient_.row(i), *last = first + (views - 1) * step;
      const T* pull = pulls.row(group_of(i));
      along_row<T>(d, [&](Index j, auto get, auto put) {
        const Vec<T> together = (get(last + j) + get(pull + j) * root) * of_mean;
        Vec<T> apart{};
        for (Index v = 0; v < views - 1; ++v) apart += get(first + v * step + j);
        for (Index v = 0; v < views - 1; ++v) {
          T* at = first + v * step + j;
          put(at, together + (get(at) - apart * centring) * weight);
        }
        put(last + j, together - apart * of_mean);
      });
    }
  });
  for (Index v = 0; normalize_ && v < z_.views.count; ++v) {
    normalise_backward<T>(gradient_.block(v * n + begin, 0, end - begin, d),
                          z_.views[v].block(begin, 0, end - begin, d), &inverse_norms_(v, begin));
  }
}

template <class T>
void ScatterFactors<T>::backward(const T* of_mean) const {
  const Matrix<T> pulls = find_pulls();
  const T share = static_cast<T>(1 / (mean_weight_ * gradient_.rows));
  for (Index g = 0; of_mean && g < pulls.rows; ++g)
    add_scaled(pulls.row(g), share, of_mean, pulls.cols);
  const double elements = static_cast<double>(gradient_.rows) * gradient_.cols;
  Slices(z_.samples(), 32).for_each(elements, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; i += kLanes<T>) {
      reflect_back(i, std::min(end, i + kLanes<T>), pulls);
    }
  });
}

template class ScatterFactors<float>;
template class ScatterFactors<double>;

}  // namespace fcl::cpu
