// The private operators under the public ones in fcl_ext/ops, which check users' arguments and add
// autograd. Inputs have leading batch dimensions and any strides. Results are contiguous, and in
// float32 for half inputs, except gradients of embeddings, which have the embeddings' type.
#include <torch/csrc/stable/library.h>

STABLE_TORCH_LIBRARY(fcl, m) {
  // The loss is one number a problem, so its gradients are formed here, while the factors are in
  // cache, and kept in the loss's type. They have no rows without with_gradient.
  m.def(
      "_fisher_loss(Tensor z1, Tensor z2, float reg, float margin, int objective, bool normalize, "
      "bool average, bool with_gradient) -> (Tensor, Tensor, Tensor)");
  m.def(
      "_fisher_loss_backward(Tensor grad, Tensor g1, Tensor g2, ScalarType dtype) "
      "-> (Tensor, Tensor)");

  m.def("_fisher_spectrum(Tensor z1, Tensor z2, float reg, bool normalize) -> Tensor");
  m.def(
      "_fisher_spectrum_backward(Tensor grad, Tensor z1, Tensor z2, float reg, bool normalize) "
      "-> (Tensor, Tensor)");

  m.def("_scatter(Tensor z1, Tensor z2) -> (Tensor, Tensor)");
  m.def(
      "_scatter_backward(Tensor grad_within, Tensor grad_between, Tensor z1, Tensor z2) "
      "-> (Tensor, Tensor)");

  // num_classes is -1 where the caller gave none.
  m.def("_class_scatter(Tensor z, Tensor labels, int num_classes) -> (Tensor, Tensor)");
  m.def(
      "_class_scatter_backward(Tensor grad_within, Tensor grad_between, Tensor z, Tensor labels, "
      "int num_classes) -> Tensor");

  m.def("_generalized_eigh(Tensor a, Tensor b, float reg) -> (Tensor, Tensor)");
  m.def(
      "_generalized_eigh_backward(Tensor grad_values, Tensor? grad_vectors, Tensor values, "
      "Tensor vectors) -> (Tensor, Tensor)");
}
