#include "cpu/fisher/scatter.h"

#include "ops/cpu_tensors.h"

namespace fcl::ops {
namespace {

double work_of(const Batch& batch) {
  return 1e4 + 1.0 * batch.rows * batch.cols * batch.cols;
}

cpu::Classes classes_of(const Tensor& labels, Index rows, Index num_classes) {
  if (labels.dim() != 1 || labels.size(0) != rows) fail("expected ", rows, " labels");
  const Tensor dense = torch::stable::contiguous(as_type(labels, ScalarType::Long));
  const Index* values = static_cast<const Index*>(dense.const_data_ptr());
  for (Index i = 0; i < rows; ++i) {
    if (values[i] < 0) fail("labels must be at least 0, but got ", values[i], " in row ", i);
    if (num_classes >= 0 && values[i] >= num_classes) {
      fail("labels must be below num_classes=", num_classes, ", but got ", values[i], " in row ",
           i);
    }
  }
  return {values, rows};
}

std::tuple<Tensor, Tensor> scatter(Tensor first, Tensor second) {
  const Batch batch(first);
  const Index d = batch.cols;
  const Matrices z1 = batch.input(first), z2 = batch.input(second);
  const Matrices within = batch.output({d, d}), between = batch.output({d, d});
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    cpu::scatter<T>(z1.at<T>(i), z2.at<T>(i), within.at<T>(i), between.at<T>(i));
  });
  return {within.tensor, between.tensor};
}

std::tuple<Tensor, Tensor> scatter_backward(Tensor grad_within, Tensor grad_between, Tensor first,
                                            Tensor second) {
  const Batch batch(first);
  const Index d = batch.cols;
  if (batch.rows < 2) fail("the views need at least 2 rows, but got ", batch.rows);
  const Matrices within = batch.input(grad_within, {d, d});
  const Matrices between = batch.input(grad_between, {d, d});
  const Matrices z1 = batch.input(first), z2 = batch.input(second);
  const Matrices g1 = batch.output(), g2 = batch.output();
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    cpu::scatter_backward<T>(within.at<T>(i), between.at<T>(i), z1.at<T>(i), z2.at<T>(i),
                             g1.at<T>(i), g2.at<T>(i));
  });
  return {as_type(g1.tensor, first.scalar_type()), as_type(g2.tensor, first.scalar_type())};
}

std::tuple<Tensor, Tensor> class_scatter(Tensor rows, Tensor labels, int64_t num_classes) {
  const Batch batch(rows);
  const Index d = batch.cols;
  const cpu::Classes classes = classes_of(labels, batch.rows, num_classes);
  const Matrices z = batch.input(rows), within = batch.output({d, d}),
                 between = batch.output({d, d});
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    cpu::class_scatter<T>(z.at<T>(i), classes, within.at<T>(i), between.at<T>(i));
  });
  return {within.tensor, between.tensor};
}

Tensor class_scatter_backward(Tensor grad_within, Tensor grad_between, Tensor rows, Tensor labels,
                              int64_t num_classes) {
  const Batch batch(rows);
  const Index d = batch.cols;
  const cpu::Classes classes = classes_of(labels, batch.rows, num_classes);
  const Matrices within = batch.input(grad_within, {d, d});
  const Matrices between = batch.input(grad_between, {d, d});
  const Matrices z = batch.input(rows), grad = batch.output();
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    cpu::class_scatter_backward<T>(within.at<T>(i), between.at<T>(i), z.at<T>(i), classes,
                                   grad.at<T>(i));
  });
  return as_type(grad.tensor, rows.scalar_type());
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_scatter", TORCH_BOX(&scatter));
  m.impl("_scatter_backward", TORCH_BOX(&scatter_backward));
  m.impl("_class_scatter", TORCH_BOX(&class_scatter));
  m.impl("_class_scatter_backward", TORCH_BOX(&class_scatter_backward));
}

}  // namespace fcl::ops
