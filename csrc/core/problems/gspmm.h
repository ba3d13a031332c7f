// g-SpMM of node and edge features over the entries of a pattern. For each head h, feature d, and
// entry e in row i and column j, whose edge is p:
//
//   z     argument.row[i] + argument.column[j] + argument.edge[p], where the last may multiply
//   term  weights[e, h] * factors.row[i] * factors.column[j] * factors.edge[p] * activation(z)
//
// Any operand may be absent. The terms are summed onto a target, and the derivative in any operand
// is again a g-SpMM. So this one problem serves messages with edge features, the scores of
// GATv2 and all their derivatives, and stores no term unless the edges are the target.
//
// Floating types only. Slices are heads, which are adjacent in a row or all the same one.
#pragma once

#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// An operand with null data is absent.
struct EntryOperands {
  DenseInput row;
  DenseInput column;
  DenseInput edge;
};

// The terms that one thread works on at a time. A value may be a SIMD vector.
template <class Value, int kSize>
struct Terms {
  template <class Function>
  FS_INLINE void combine(const Terms& other, const Function& function) {
    FS_UNROLL
    for (int i = 0; i < kSize; ++i) value[i] = function(value[i], other.value[i]);
  }

  Value value[kSize];
};

template <class Acc>
struct TermFormula {
  // `read` has ones(), zeros(), and row(), column() and edge() of an operand. It returns Terms.
  template <class Reader>
  FS_INLINE auto unweighted(const Reader& read) const {
    auto terms = factors.column.data == nullptr ? read.ones() : read.column(factors.column);
    if (factors.edge.data != nullptr) terms.combine(read.edge(factors.edge), Times{});
    if (factors.row.data != nullptr) terms.combine(read.row(factors.row), Times{});
    return terms;
  }

  // The sum of the nodes comes first, so z has the same bits along the rows and the columns.
  template <class Reader, class Block>
  FS_INLINE void activate(const Reader& read, Block& terms) const {
    if (!has_argument) return;
    Block z = argument.column.data == nullptr ? read.zeros() : read.column(argument.column);
    if (argument.row.data != nullptr) z.combine(read.row(argument.row), Plus{});
    if (argument.edge.data != nullptr && edge_multiplies) {
      z.combine(read.edge(argument.edge), Times{});
    } else if (argument.edge.data != nullptr) {
      z.combine(read.edge(argument.edge), Plus{});
    }
    if (!slope_only) terms.combine(z, Times{});
    if (negative_slope == 0) {
      terms.combine(z, Gate{});
    } else {
      terms.combine(z, LeakyGate{negative_slope});
    }
  }

  struct Plus {
    template <class Value>
    FS_INLINE Value operator()(Value a, Value b) const {
      return a + b;
    }
  };

  struct Times {
    template <class Value>
    FS_INLINE Value operator()(Value a, Value b) const {
      return a * b;
    }
  };

  // A closed ReLU gives zero even for an infinite term.
  struct Gate {
    template <class Value>
    FS_INLINE Value operator()(Value term, Value z) const {
      return z <= 0 ? Value{} : term;
    }
  };

  struct LeakyGate {
    template <class Value>
    FS_INLINE Value operator()(Value term, Value z) const {
      return z <= 0 ? term * slope : term;
    }

    Acc slope;
  };

  EntryOperands factors;
  EntryOperands argument;
  Acc negative_slope;
  bool has_argument;
  bool edge_multiplies;
  bool slope_only;
};

struct GSpmm {
  enum class Target : uint8_t {
    kRows,     // (rows, heads, width)
    kEdges,    // (edges, heads, width)
    kWeights,  // (entries, heads), as accumulators
  };

  DType dtype = DType::kFloat32;
  Csr csr;
  // Two permutations, each the identity where absent. A sum over columns is one over the rows of
  // the transpose, and `entries` then says where each of its entries stands in the pattern.
  IndexArray entries;
  IndexArray edges;               // of the pattern's entries
  const void* weights = nullptr;  // contiguous accumulators
  EntryOperands factors;
  // The activation is a leaky ReLU of z, or only its slope there. Without operands it is 1.
  EntryOperands argument;
  double negative_slope = 0;
  bool edge_multiplies = false;
  bool slope_only = false;
  int64_t num_heads = 1;
  int64_t width = 0;
  Target target = Target::kRows;
  void* out = nullptr;  // contiguous

  template <class Acc>
  FS_INLINE TermFormula<Acc> formula() const {
    const bool has_argument = argument.row.data != nullptr || argument.column.data != nullptr ||
                              argument.edge.data != nullptr;
    return {factors,      argument,        static_cast<Acc>(negative_slope),
            has_argument, edge_multiplies, slope_only};
  }
};

// For each row and feature, the entry whose message x[col] + edge, or x[col] * edge, is largest or
// smallest, by the rules of core/reducers.h. An empty row gets the number of entries.
struct MessageArgmax {
  DType dtype = DType::kFloat32;
  Csr csr;
  IndexArray edges;  // as in GSpmm
  DenseInput x;
  DenseInput edge;
  int64_t width = 0;
  bool edge_multiplies = false;
  bool largest = true;
  int64_t* out = nullptr;  // (rows, width)

  // The argmax is the message with the highest rank.
  template <class Acc>
  FS_INLINE Acc rank(Acc of_node, Acc of_edge) const {
    const Acc message = edge_multiplies ? of_node * of_edge : of_node + of_edge;
    return largest ? message : -message;
  }
};

}  // namespace fastsparse
