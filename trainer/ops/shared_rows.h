// Sequence parallelism: a group of ranks shares one micro-batch, and each holds a range of its rows.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "runtime/communicator.h"

namespace strain::ops {

// The ranks that share each micro-batch. They must all run the same ops on it, in both passes.
struct SequenceGroup {
  Communicator* ranks = nullptr;  // null if this rank has its micro-batches to itself
  Stream* compute = nullptr;

  int size() const { return ranks != nullptr ? ranks->size() : 1; }
};

// A range of rows or columns.
struct Range {
  int64_t first, count;
};

// For each rank of a group, the columns of a matrix that it gets, in the order in which it gets them.
using ColumnsByRank = std::vector<std::vector<Range>>;

// Divides the rows of a matrix evenly among a group's ranks. There must be at least one row for each. The
// functions that take a tensor are collectives, and are differentiable.
class SharedRows {
 public:
  SharedRows(const SequenceGroup& group, int64_t rows) : group_(group), rows_(rows) {}

  int rank() const { return group_.ranks->rank(); }
  int ranks() const { return group_.size(); }
  Range of(int rank) const;
  Range mine() const { return of(rank()); }

  // Takes this rank's rows with all columns, and returns all rows with this rank's columns. Several ranks may
  // get the same column.
  at::Tensor to_columns(const at::Tensor& x, const ColumnsByRank& columns) const;

  // The reverse. Each of the result's `width` columns must come from exactly one rank.
  at::Tensor to_rows(const at::Tensor& x, const ColumnsByRank& columns, int64_t width) const;

  // Returns the sum of every rank's x, which it adds up in fp32 or wider.
  at::Tensor sum(const at::Tensor& x) const;

 private:
  at::Tensor spread_columns(const at::Tensor& x, const ColumnsByRank& columns) const;
  at::Tensor collect_columns(const at::Tensor& x, const ColumnsByRank& columns, int64_t width) const;
  at::Tensor all_reduced(const at::Tensor& x) const;
  void all_to_all(const std::vector<at::Tensor>& sent, const std::vector<at::Tensor>& received) const;

  template <class Collective>
  void between_computations(const Collective& collective) const;

  SequenceGroup group_;
  int64_t rows_;
};

}  // namespace strain::ops
