// From torch's CPU tensors to the plain arrays of csrc/cpu.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/macros.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "cpu/generalized_eigh.h"
#include "cpu/lanes/batches.h"
#include "cpu/scratch.h"
#include "cpu/view.h"

namespace fcl::ops {

using cpu::Index;
using torch::headeronly::ScalarType;
using torch::stable::Tensor;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

inline ScalarType compute_type(const Tensor& tensor) {
  return tensor.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
}

inline Tensor as_type(const Tensor& tensor, ScalarType type) {
  return tensor.scalar_type() == type ? tensor : torch::stable::to(tensor, type);
}

template <class T>
std::int32_t type_code() {
  if (std::is_same_v<T, float>) return aoti_torch_dtype_float32();
  return std::is_same_v<T, double> ? aoti_torch_dtype_float64() : aoti_torch_dtype_int64();
}

// torch::stable::empty looks up its operator by name, which takes as long as a small problem.
template <class T>
Tensor new_tensor(const std::vector<Index>& sizes) {
  std::vector<Index> strides(sizes.size(), 1);
  for (std::size_t i = sizes.size(); i > 1; --i) {
    strides[i - 2] = strides[i - 1] * std::max<Index>(sizes[i - 1], 1);
  }
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), type_code<T>(),
                               aoti_torch_device_type_cpu(), 0, &handle) != AOTI_TORCH_SUCCESS) {
    fail("there is not enough memory for the result of an fcl operator");
  }
  Tensor tensor(handle);
  cpu::prefer_huge_pages(tensor.mutable_data_ptr(), tensor.numel() * sizeof(T));
  return tensor;
}

// A contiguous tensor as a batch of matrices. A vector is one row, a number is 1 x 1, and several
// matrices lie one below another.
class Matrices {
 public:
  // None, whose views are empty.
  Matrices() : data_(nullptr), rows_(0), cols_(0) {}
  Matrices(Tensor tensor, const void* data, std::initializer_list<Index> trailing)
      : tensor(std::move(tensor)),
        data_(const_cast<void*>(data)),
        cols_(trailing.size() > 0 ? *(trailing.end() - 1) : 1) {
    for (std::size_t i = 0; i + 1 < trailing.size(); ++i) rows_ *= trailing.begin()[i];
  }

  template <class T>
  cpu::View<T> at(Index index) const {
    return cpu::contiguous_view(static_cast<T*>(data_), rows_, cols_, index);
  }

  Tensor tensor;

 private:
  void* data_;
  Index rows_ = 1, cols_;
};

// The batch dimensions that an operator's tensors share, and the type that it computes in.
class Batch {
 public:
  // Takes them from a tensor with `own` further dimensions, which end in rows and cols.
  explicit Batch(const Tensor& matrices, std::size_t own = 2) : type_(compute_type(matrices)) {
    const auto sizes = matrices.sizes();
    if (sizes.size() < own) fail("expected matrices, but got ", sizes.size(), " dimensions");
    sizes_.assign(sizes.begin(), sizes.end() - own);
    for (const Index size : sizes_) count_ *= size;
    rows = sizes[sizes.size() - 2];
    cols = sizes[sizes.size() - 1];
    if (rows < 1 || cols < 1) fail("expected matrices with entries, but got ", rows, " x ", cols);
  }

  // The tensor as contiguous numbers of the compute type. Users' arguments were checked in Python;
  // this check keeps a direct call of a private operator inside its buffers.
  Matrices input(const Tensor& tensor, std::initializer_list<Index> trailing) const {
    const auto sizes = tensor.sizes();
    if (std::vector<Index>(sizes.begin(), sizes.end()) != shape(trailing)) {
      fail("the shapes of a private fcl operator's arguments do not agree");
    }
    const Tensor typed = as_type(tensor, type_);
    const Tensor dense = typed.is_contiguous() ? typed : torch::stable::contiguous(typed);
    return {dense, dense.const_data_ptr(), trailing};
  }
  Matrices input(const Tensor& tensor) const { return input(tensor, {rows, cols}); }

  Matrices output(std::initializer_list<Index> trailing) const {
    const auto allocate = type_ == ScalarType::Double ? new_tensor<double> : new_tensor<float>;
    const Tensor tensor = allocate(shape(trailing));
    return {tensor, tensor.mutable_data_ptr(), trailing};
  }
  Matrices output() const { return output({rows, cols}); }

  Index problem_count() const { return count_; }

  // Calls body(T{}).
  template <class Body>
  void in_compute_type(const Body& body) const {
    type_ == ScalarType::Double ? body(0.0) : body(0.f);
  }

  // Calls solve(T{}, count) once, to try all problems together. for_each then skips those solved.
  template <class Solve>
  void try_in_lanes(const Solve& solve) {
    if (count_ < 2) return;
    solved_ = type_ == ScalarType::Double ? solve(0.0, count_) : solve(0.f, count_);
  }

  // Calls body(T{}, index) for each problem, which takes about `work` multiply-adds.
  template <class Body>
  void for_each(double work, const Body& body) const {
    const auto run = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        if (!solved_.empty() && solved_[i]) continue;
        type_ == ScalarType::Double ? body(0.0, i) : body(0.f, i);
      }
    };
    const Index left = count_ - std::count(solved_.begin(), solved_.end(), 1);
    if (left == 0) return;
    // A few large problems keep more threads busy one after another.
    if (work > 1e7 && 2 * left <= cpu::available_threads()) return run(0, count_);
    cpu::parallel_for(count_, work * left, run);
  }

  // Names a problem in a message.
  std::string where(Index index) const {
    return sizes_.empty() ? "" : " in problem " + std::to_string(index) + " of the flattened batch";
  }

  // After a failure: raises if the cause is in b, and names it.
  template <class T>
  void check_definite(cpu::Input<T> b, Index index, double reg, double rounding) const {
    const Index rank = cpu::definite_rank<T>(b, reg, rounding);
    if (rank == b.rows) return;
    const std::string problem = "b + reg * I is not positive definite" + where(index);
    if (rank < 0) fail(problem, ": it has a negative eigenvalue; got reg=", reg);
    fail(problem, ": it has rank ", rank, " at its type's precision, where ", b.rows,
         " is needed. Solve within its range by fcl_ext.linalg.eigh(a, b, rank=", rank,
         "), or raise reg; got reg=", reg);
  }

  Index rows, cols;

 private:
  std::vector<Index> shape(std::initializer_list<Index> trailing) const {
    std::vector<Index> sizes = sizes_;
    sizes.insert(sizes.end(), trailing);
    return sizes;
  }

  ScalarType type_;
  std::vector<Index> sizes_;
  Index count_ = 1;
  cpu::lanes::Solved solved_;
};

}  // namespace fcl::ops
