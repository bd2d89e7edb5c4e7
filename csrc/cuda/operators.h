// What the CUDA library computes, on plain device arrays. Every function only enqueues kernels.
//
// Results are contiguous. Those passed as void* are float64 for float64 inputs, else float32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace fcl::cuda {

// The largest matrices that one block takes on. The cost of a block grows as the cube, and by an
// estimate from operation counts meets that of cuSOLVER, which uses the whole card, near here.
constexpr int kMaxOrder = 256;

enum class Dtype { kFloat16, kBFloat16, kFloat32, kFloat64 };

// A batch of matrices. Strides count elements.
struct Input {
  const void* data;
  Dtype dtype;
  int64_t batch_stride, row_stride, column_stride;
};

struct Output {
  void* data;
  Dtype dtype;
};

struct Sizes {
  int64_t batch, rows, columns;
};

struct Context {
  void* stream;
  // Uninitialised device memory, kept until the work enqueued on the stream is done.
  std::function<void*(size_t bytes)> allocate;
};

// Losses have the numbers that fcl::_fisher_loss takes.
enum class Objective { kMargin, kTrace, kPillai, kLogdet, kSpectrum };

struct FisherTask {
  Sizes sizes;
  Input z1, z2;
  double reg, margin;
  Objective objective;
  bool normalize, average;
  Input grad_spectrum;  // One row a problem, read for the spectrum's gradients.
  void* result;         // The losses or the spectra. May be null.
  void *g1, *g2;        // Null where no gradient is wanted.
};

// Needs min(rows, columns) <= kMaxOrder.
void fisher(const Context& context, const FisherTask& task);

// Multiplies each problem's gradients, given as one row, by its own number.
void scale_gradients(const Context& context, int64_t batch, int64_t length, Input factors, Input g1,
                     Input g2, Output out1, Output out2);

// The rest need columns <= kMaxOrder.
void scatter(const Context& context, Sizes sizes, Input z1, Input z2, void* within, void* between);
void scatter_backward(const Context& context, Sizes sizes, Input grad_within, Input grad_between,
                      Input z1, Input z2, Output g1, Output g2);

struct Labels {
  const int64_t* data;
  int64_t stride, classes;
};

void class_scatter(const Context& context, Sizes sizes, Input z, Labels labels, void* within,
                   void* between);
void class_scatter_backward(const Context& context, Sizes sizes, Input grad_within,
                            Input grad_between, Input z, Labels labels, Output grad);

void generalized_eigh(const Context& context, Sizes sizes, Input a, Input b, double reg,
                      void* values, void* vectors);
// Values and their gradients are one row a problem. grad_vectors.data may be null.
void generalized_eigh_backward(const Context& context, Sizes sizes, Input grad_values,
                               Input grad_vectors, Input values, Input vectors, void* grad_a,
                               void* grad_b);

}  // namespace fcl::cuda
