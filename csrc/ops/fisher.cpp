#include "cpu/fisher/fisher.h"

#include "ops/cpu_tensors.h"

namespace fcl::ops {
namespace {

// The multiply-adds of one problem, and the fixed cost of the smallest.
double work_of(const Batch& batch) {
  return 2e4 + 8.0 * batch.rows * batch.cols * std::min(batch.rows, batch.cols);
}

Index rank_of(const Batch& batch) {
  if (batch.rows < 2) fail("the views need at least 2 rows, but got ", batch.rows);
  return std::min(batch.rows - 1, batch.cols);
}

void check_solved(bool solved, const Batch& batch, Index index, double reg) {
  if (solved) return;
  fail("S_W + reg * I is singular or overflows, even in float64", batch.where(index),
       ". Raise reg or normalize the rows; got reg=", reg, " for views of ", batch.rows, " x ",
       batch.cols);
}

std::tuple<Tensor, Tensor, Tensor> fisher_loss(Tensor first, Tensor second, double reg,
                                               double margin, int64_t objective, bool normalize,
                                               bool average, bool with_gradient) {
  const Batch batch(first);
  const Index rows = rank_of(batch) > 0 && with_gradient ? batch.rows : 0;
  const Matrices z1 = batch.input(first), z2 = batch.input(second), loss = batch.output({});
  const Matrices g1 = batch.output({rows, batch.cols}), g2 = batch.output({rows, batch.cols});
  const cpu::Criterion criterion{static_cast<cpu::Objective>(objective), margin, average};
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    const bool solved = cpu::fisher_loss<T>(z1.at<T>(i), z2.at<T>(i), {reg, normalize}, criterion,
                                            *loss.at<T>(i).data, g1.at<T>(i), g2.at<T>(i));
    check_solved(solved, batch, i, reg);
  });
  return {loss.tensor, g1.tensor, g2.tensor};
}

std::tuple<Tensor, Tensor> fisher_loss_backward(Tensor grad_loss, Tensor first, Tensor second,
                                                ScalarType dtype) {
  const Batch batch(first);
  const Matrices grad = batch.input(grad_loss, {}), g1 = batch.input(first),
                 g2 = batch.input(second);
  const Matrices scaled1 = batch.output(), scaled2 = batch.output();
  batch.for_each(16.0 * batch.rows * batch.cols, [&](auto type, Index i) {
    using T = decltype(type);
    cpu::scale_gradient<T>(*grad.at<T>(i).data, g1.at<T>(i), scaled1.at<T>(i));
    cpu::scale_gradient<T>(*grad.at<T>(i).data, g2.at<T>(i), scaled2.at<T>(i));
  });
  return {as_type(scaled1.tensor, dtype), as_type(scaled2.tensor, dtype)};
}

Tensor fisher_spectrum(Tensor first, Tensor second, double reg, bool normalize) {
  const Batch batch(first);
  const Matrices z1 = batch.input(first), z2 = batch.input(second);
  const Matrices values = batch.output({rank_of(batch)});
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    const bool solved =
        cpu::fisher_spectrum<T>(z1.at<T>(i), z2.at<T>(i), {reg, normalize}, values.at<T>(i).data);
    check_solved(solved, batch, i, reg);
  });
  return values.tensor;
}

std::tuple<Tensor, Tensor> fisher_spectrum_backward(Tensor grad_values, Tensor first, Tensor second,
                                                    double reg, bool normalize) {
  const Batch batch(first);
  const Matrices grad = batch.input(grad_values, {rank_of(batch)});
  const Matrices z1 = batch.input(first), z2 = batch.input(second);
  const Matrices g1 = batch.output(), g2 = batch.output();
  batch.for_each(work_of(batch), [&](auto type, Index i) {
    using T = decltype(type);
    const bool solved = cpu::fisher_spectrum_backward<T>(
        grad.at<T>(i).data, z1.at<T>(i), z2.at<T>(i), {reg, normalize}, g1.at<T>(i), g2.at<T>(i));
    check_solved(solved, batch, i, reg);
  });
  return {as_type(g1.tensor, first.scalar_type()), as_type(g2.tensor, first.scalar_type())};
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(fcl, CPU, m) {
  m.impl("_fisher_loss", TORCH_BOX(&fisher_loss));
  m.impl("_fisher_loss_backward", TORCH_BOX(&fisher_loss_backward));
  m.impl("_fisher_spectrum", TORCH_BOX(&fisher_spectrum));
  m.impl("_fisher_spectrum_backward", TORCH_BOX(&fisher_spectrum_backward));
}

}  // namespace fcl::ops
