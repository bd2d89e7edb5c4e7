// The CUDA kernels of the private operators in csrc/ops/schemas.cpp.
#include <optional>

#include "ops/cuda/call.h"

namespace fcl::ops::cuda {
namespace {

using kernels::kMaxOrder;
using kernels::Objective;
using Pair = std::tuple<Tensor, Tensor>;

bool fisher_is_large(const Call& call) {
  return call.has_work() && std::min(call.sizes.rows, call.sizes.columns) > kMaxOrder;
}

bool is_large(const Call& call) {
  return call.has_work() && call.sizes.columns > kMaxOrder;
}

int64_t rank(const Call& call) {
  return std::min(call.sizes.rows - 1, call.sizes.columns);
}

kernels::FisherTask fisher_task(Call& call, const Tensor& z1, const Tensor& z2, double reg,
                                bool normalize, Objective objective) {
  kernels::FisherTask task{};
  task.sizes = call.sizes;
  task.z1 = call.like_lead(z1);
  task.z2 = call.like_lead(z2);
  task.reg = reg;
  task.normalize = normalize;
  task.objective = objective;
  return task;
}

std::tuple<Tensor, Tensor, Tensor> fisher_loss(const Tensor& z1, const Tensor& z2, double reg,
                                               double margin, int64_t objective, bool normalize,
                                               bool average, bool with_gradient) {
  STD_TORCH_CHECK(objective >= 0 && objective < static_cast<int>(Objective::kSpectrum),
                  "there is no objective number ", objective);
  Call call(z1);
  if (fisher_is_large(call)) {
    return call_large<3>("fcl::_large_fisher_loss", z1, z2, reg, margin, objective, normalize,
                         average, with_gradient);
  }
  const Shape shape{with_gradient ? call.sizes.rows : 0, call.sizes.columns};
  const Tensor loss = call.result({}), g1 = call.result(shape), g2 = call.result(shape);
  auto task = fisher_task(call, z1, z2, reg, normalize, static_cast<Objective>(objective));
  task.margin = margin;
  task.average = average;
  task.result = loss.data_ptr();
  if (with_gradient) {
    task.g1 = g1.data_ptr();
    task.g2 = g2.data_ptr();
  }
  if (call.has_work()) kernels::fisher(call.context(), task);
  return {loss, g1, g2};
}

Pair fisher_loss_backward(const Tensor& grad, const Tensor& g1, const Tensor& g2,
                          ScalarType dtype) {
  Call call(g1);
  const Shape shape{call.sizes.rows, call.sizes.columns};
  const Tensor out1 = call.result(shape, dtype), out2 = call.result(shape, dtype);
  const int64_t length = call.sizes.rows * call.sizes.columns;
  if (call.has_work()) {
    kernels::scale_gradients(call.context(), call.sizes.batch, length, call.computed(grad, 1, 1),
                             call.computed(g1, 1, length), call.computed(g2, 1, length),
                             output(out1), output(out2));
  }
  return {out1, out2};
}

Tensor fisher_spectrum(const Tensor& z1, const Tensor& z2, double reg, bool normalize) {
  Call call(z1);
  if (fisher_is_large(call)) {
    return std::get<0>(call_large<1>("fcl::_large_fisher_spectrum", z1, z2, reg, normalize));
  }
  const Tensor values = call.result({rank(call)});
  auto task = fisher_task(call, z1, z2, reg, normalize, Objective::kSpectrum);
  task.result = values.data_ptr();
  if (call.has_work()) kernels::fisher(call.context(), task);
  return values;
}

Pair fisher_spectrum_backward(const Tensor& grad, const Tensor& z1, const Tensor& z2, double reg,
                              bool normalize) {
  Call call(z1);
  if (fisher_is_large(call)) {
    return call_large<2>("fcl::_large_fisher_spectrum_backward", grad, z1, z2, reg, normalize);
  }
  const Shape shape{call.sizes.rows, call.sizes.columns};
  const Tensor g1 = call.result(shape), g2 = call.result(shape);
  auto task = fisher_task(call, z1, z2, reg, normalize, Objective::kSpectrum);
  task.grad_spectrum = call.computed(grad, 1, rank(call));
  task.g1 = g1.data_ptr();
  task.g2 = g2.data_ptr();
  if (call.has_work()) kernels::fisher(call.context(), task);
  if (z1.scalar_type() == call.compute_type()) return {g1, g2};
  return {torch::stable::to(g1, z1.scalar_type()), torch::stable::to(g2, z1.scalar_type())};
}

Pair two_squares(const Call& call) {
  const Shape shape{call.sizes.columns, call.sizes.columns};
  return {call.result(shape), call.result(shape)};
}

kernels::Input square(Call& call, const Tensor& tensor) {
  return call.computed(tensor, call.sizes.columns, call.sizes.columns);
}

Pair scatter(const Tensor& z1, const Tensor& z2) {
  Call call(z1);
  if (is_large(call)) return call_large<2>("fcl::_large_scatter", z1, z2);
  const auto [within, between] = two_squares(call);
  if (call.has_work()) {
    kernels::scatter(call.context(), call.sizes, call.like_lead(z1), call.like_lead(z2),
                     within.data_ptr(), between.data_ptr());
  }
  return {within, between};
}

Pair scatter_backward(const Tensor& grad_within, const Tensor& grad_between, const Tensor& z1,
                      const Tensor& z2) {
  Call call(z1);
  if (is_large(call)) {
    return call_large<2>("fcl::_large_scatter_backward", grad_within, grad_between, z1, z2);
  }
  const Shape shape{call.sizes.rows, call.sizes.columns};
  const Tensor g1 = call.result(shape, z1.scalar_type()), g2 = call.result(shape, z1.scalar_type());
  if (call.has_work()) {
    kernels::scatter_backward(call.context(), call.sizes, square(call, grad_within),
                              square(call, grad_between), call.like_lead(z1), call.like_lead(z2),
                              output(g1), output(g2));
  }
  return {g1, g2};
}

Pair class_scatter(const Tensor& z, const Tensor& labels, int64_t classes) {
  Call call(z);
  if (is_large(call)) return call_large<2>("fcl::_large_class_scatter", z, labels, classes);
  const auto [within, between] = two_squares(call);
  if (call.has_work()) {
    kernels::class_scatter(call.context(), call.sizes, call.like_lead(z),
                           call.labels(labels, classes), within.data_ptr(), between.data_ptr());
  }
  return {within, between};
}

Tensor class_scatter_backward(const Tensor& grad_within, const Tensor& grad_between,
                              const Tensor& z, const Tensor& labels, int64_t classes) {
  Call call(z);
  if (is_large(call)) {
    return std::get<0>(call_large<1>("fcl::_large_class_scatter_backward", grad_within,
                                     grad_between, z, labels, classes));
  }
  const Tensor grad = call.result({call.sizes.rows, call.sizes.columns}, z.scalar_type());
  if (call.has_work()) {
    kernels::class_scatter_backward(call.context(), call.sizes, square(call, grad_within),
                                    square(call, grad_between), call.like_lead(z),
                                    call.labels(labels, classes), output(grad));
  }
  return grad;
}

Pair generalized_eigh(const Tensor& a, const Tensor& b, double reg) {
  Call call(a);
  const int64_t order = call.sizes.columns;
  STD_TORCH_CHECK(call.sizes.rows == order, "expected square matrices");
  if (is_large(call)) return call_large<2>("fcl::_large_generalized_eigh", a, b, reg);
  const Tensor values = call.result({order}), vectors = call.result({order, order});
  if (call.has_work()) {
    kernels::generalized_eigh(call.context(), call.sizes, call.like_lead(a), call.like_lead(b), reg,
                              values.data_ptr(), vectors.data_ptr());
  }
  return {values, vectors};
}

Pair generalized_eigh_backward(const Tensor& grad_values, const std::optional<Tensor>& grad_vectors,
                               const Tensor& values, const Tensor& vectors) {
  Call call(vectors);
  if (is_large(call)) {
    return call_large<2>("fcl::_large_generalized_eigh_backward", grad_values, grad_vectors, values,
                         vectors);
  }
  const int64_t order = call.sizes.columns;
  const auto [grad_a, grad_b] = two_squares(call);
  if (call.has_work()) {
    kernels::generalized_eigh_backward(
        call.context(), call.sizes, call.computed(grad_values, 1, order),
        grad_vectors ? square(call, *grad_vectors) : kernels::Input{},
        call.computed(values, 1, order), square(call, vectors), grad_a.data_ptr(),
        grad_b.data_ptr());
  }
  return {grad_a, grad_b};
}

}  // namespace

// The key is CUDA, except in the emulator.
STABLE_TORCH_LIBRARY_IMPL(fcl, FCL_DISPATCH_KEY, m) {
  m.impl("_fisher_loss", TORCH_BOX(&fisher_loss));
  m.impl("_fisher_loss_backward", TORCH_BOX(&fisher_loss_backward));
  m.impl("_fisher_spectrum", TORCH_BOX(&fisher_spectrum));
  m.impl("_fisher_spectrum_backward", TORCH_BOX(&fisher_spectrum_backward));
  m.impl("_scatter", TORCH_BOX(&scatter));
  m.impl("_scatter_backward", TORCH_BOX(&scatter_backward));
  m.impl("_class_scatter", TORCH_BOX(&class_scatter));
  m.impl("_class_scatter_backward", TORCH_BOX(&class_scatter_backward));
  m.impl("_generalized_eigh", TORCH_BOX(&generalized_eigh));
  m.impl("_generalized_eigh_backward", TORCH_BOX(&generalized_eigh_backward));
}

}  // namespace fcl::ops::cuda
