// Within- and between-class scatter matrices, of two views or of labelled rows.
#pragma once

#include <vector>

#include "cpu/view.h"

namespace fcl::cpu {

template <class T>
void scatter(Input<T> z1, Input<T> z2, View<T> within, View<T> between);

template <class T>
void scatter_backward(Input<T> grad_within, Input<T> grad_between, Input<T> z1, Input<T> z2,
                      View<T> g1, View<T> g2);

// The rows of each class that is present. Its size does not depend on the labels' values.
struct Classes {
  Classes(const Index* labels, Index rows);

  Index count() const { return static_cast<Index>(starts.size()) - 1; }

  // Class c has the rows members[starts[c]] to members[starts[c + 1] - 1].
  std::vector<Index> members, starts;
};

template <class T>
void class_scatter(Input<T> z, const Classes& classes, View<T> within, View<T> between);

template <class T>
void class_scatter_backward(Input<T> grad_within, Input<T> grad_between, Input<T> z,
                            const Classes& classes, View<T> grad);

}  // namespace fcl::cpu
