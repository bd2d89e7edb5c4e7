#include "cpu/fisher/fisher.h"

#include <optional>

#include "ops/cpu_tensors.h"

namespace fcl::ops {
namespace {

using Views = std::vector<Tensor>;
using Labels = std::optional<Tensor>;

const Tensor& first_of(const Views& views, const Labels& labels) {
  if (views.size() < (labels ? 1 : 2)) fail("expected two or more views, or labels");
  return views[0];
}

// A batch of problems, each of some views and all with the same labels.
class Problems : public Batch {
 public:
  Problems(const Views& views, const Labels& labels, Index num_classes = -1)
      : Batch(first_of(views, labels)), count(views.size()) {
    if (rows < 2) fail("the views need at least 2 rows, but got ", rows);
    for (const Tensor& view : views) views_.push_back(input(view));
    if (!labels) return;
    if (labels->dim() != 1 || labels->size(0) != rows) fail("expected ", rows, " labels");
    labels_ = torch::stable::contiguous(as_type(*labels, ScalarType::Long));
    classes_.emplace(static_cast<const Index*>(labels_->const_data_ptr()), rows,
                     num_classes < 0 ? INT64_MAX : num_classes);
  }

  Matrices gradient(bool wanted = true) const { return output({count, wanted ? rows : 0, cols}); }
  Index rank() const { return std::min(rows - 1, cols); }

  // Calls body(T{}, embeddings, index).
  template <class Body>
  void for_each_problem(const Body& body) const {
    // The multiply-adds of one problem, and the fixed cost of the smallest.
    const double work = 2e4 + 4.0 * count * rows * cols * std::min(count * rows / 2, cols);
    for_each(work, [&](auto type, Index i) {
      using T = decltype(type);
      std::vector<cpu::Input<T>> views(count);
      for (Index v = 0; v < count; ++v) views[v] = views_[v].at<T>(i);
      body(type, cpu::Embeddings<T>{{views.data(), count}, classes_ ? &*classes_ : nullptr}, i);
    });
  }

  void check_solved(bool solved, Index index, double reg) const {
    if (solved) return;
    fail("S_W + reg * I is singular or overflows, even in float64", where(index),
         ". Raise reg or normalize the rows; got reg=", reg, " for views of ", rows, " x ", cols);
  }

  const Index count;

 private:
  std::vector<Matrices> views_;
  Labels labels_;
  std::optional<cpu::Classes> classes_;
};

std::tuple<Tensor, Tensor> loss_and_gradient(Views views, Labels labels, double reg, double margin,
                                             int64_t objective, bool normalize, bool average,
                                             bool with_gradient) {
  const Problems problems(views, labels);
  const Matrices loss = problems.output({}), gradient = problems.gradient(with_gradient);
  const Criterion criterion{objective_numbered(objective), margin, average};
  problems.for_each_problem([&](auto type, auto z, Index i) {
    using T = decltype(type);
    const bool solved =
        cpu::fisher_loss<T>(z, {reg, normalize}, criterion, *loss.at<T>(i).data, gradient.at<T>(i));
    problems.check_solved(solved, i, reg);
  });
  return {loss.tensor, gradient.tensor};
}

Tensor scaled_gradient(Tensor grad_loss, Tensor unscaled, ScalarType dtype) {
  const Batch batch(unscaled, 3);
  const Index views = unscaled.size(unscaled.dim() - 3);
  const Matrices grad = batch.input(grad_loss, {});
  const Matrices gradient = batch.input(unscaled, {views, batch.rows, batch.cols});
  const Matrices scaled = batch.output({views, batch.rows, batch.cols});
  batch.for_each(8.0 * views * batch.rows * batch.cols, [&](auto type, Index i) {
    using T = decltype(type);
    cpu::scale_gradient<T>(*grad.at<T>(i).data, gradient.at<T>(i), scaled.at<T>(i));
  });
  return as_type(scaled.tensor, dtype);
}

Tensor spectrum(Views views, double reg, bool normalize) {
  const Problems problems(views, {});
  const Matrices values = problems.output({problems.rank()});
  problems.for_each_problem([&](auto type, auto z, Index i) {
    using T = decltype(type);
    problems.check_solved(cpu::fisher_spectrum<T>(z, {reg, normalize}, values.at<T>(i).data), i,
                          reg);
  });
  return values.tensor;
}

Tensor spectrum_backward(Tensor grad_values, Views views, double reg, bool normalize) {
  const Problems problems(views, {});
  const Matrices grad = problems.input(grad_values, {problems.rank()});
  const Matrices gradient = problems.gradient();
  problems.for_each_problem([&](auto type, auto z, Index i) {
    using T = decltype(type);
    const bool solved = cpu::fisher_spectrum_backward<T>(grad.at<T>(i).data, z, {reg, normalize},
                                                         gradient.at<T>(i));
    problems.check_solved(solved, i, reg);
  });
  return as_type(gradient.tensor, views[0].scalar_type());
}

std::tuple<Tensor, Tensor> scatter_matrices(Views views, Labels labels, int64_t num_classes) {
  const Problems problems(views, labels, num_classes);
  const Index d = problems.cols;
  const Matrices within = problems.output({d, d}), between = problems.output({d, d});
  problems.for_each_problem([&](auto type, auto z, Index i) {
    using T = decltype(type);
    cpu::scatter<T>(z, within.at<T>(i), between.at<T>(i));
  });
  return {within.tensor, between.tensor};
}

Tensor scatter_matrices_backward(Tensor grad_within, Tensor grad_between, Views views,
                                 Labels labels, int64_t num_classes) {
  const Problems problems(views, labels, num_classes);
  const Index d = problems.cols;
  const Matrices within = problems.input(grad_within, {d, d});
  const Matrices between = problems.input(grad_between, {d, d}), gradient = problems.gradient();
  problems.for_each_problem([&](auto type, auto z, Index i) {
    using T = decltype(type);
    cpu::scatter_backward<T>(within.at<T>(i), between.at<T>(i), z, gradient.at<T>(i));
  });
  return as_type(gradient.tensor, views[0].scalar_type());
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_loss_and_gradient", TORCH_BOX(&loss_and_gradient));
  m.impl("_scaled_gradient", TORCH_BOX(&scaled_gradient));
  m.impl("_spectrum", TORCH_BOX(&spectrum));
  m.impl("_spectrum_backward", TORCH_BOX(&spectrum_backward));
  m.impl("_scatter_matrices", TORCH_BOX(&scatter_matrices));
  m.impl("_scatter_matrices_backward", TORCH_BOX(&scatter_matrices_backward));
}

}  // namespace fcl::ops
