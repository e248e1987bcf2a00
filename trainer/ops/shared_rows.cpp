#include "trainer/ops/shared_rows.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <algorithm>

#include "trainer/ops/autograd.h"

namespace strain::ops {
namespace {

constexpr int64_t kLargestMessageBytes = 1 << 30;

int64_t width_of(const std::vector<Range>& columns) {
  int64_t width = 0;
  for (const Range& range : columns) width += range.count;
  return width;
}

// Describes each other rank's contiguous tensor as messages.
std::vector<Communicator::Message> messages_of(const std::vector<at::Tensor>& by_rank, int self) {
  std::vector<Communicator::Message> messages;
  for (int peer = 0; peer < std::ssize(by_rank); ++peer) {
    if (peer == self) continue;
    auto* data = static_cast<std::byte*>(by_rank[peer].data_ptr());
    const auto bytes = static_cast<int64_t>(by_rank[peer].nbytes());
    for (int64_t first = 0; first < bytes; first += kLargestMessageBytes)
      messages.push_back({peer, data + first, std::min(kLargestMessageBytes, bytes - first)});
  }
  return messages;
}

}  // namespace

Range SharedRows::of(int rank) const {
  const int64_t first = rows_ * rank / ranks();
  return {first, rows_ * (rank + 1) / ranks() - first};
}

at::Tensor SharedRows::to_columns(const at::Tensor& x, const ColumnsByRank& columns) const {
  return with_backward(spread_columns(x, columns), x,
                       [self = *this, columns, width = x.size(1)](const at::Tensor& dy) {
                         return std::vector{self.collect_columns(dy, columns, width)};
                       });
}

at::Tensor SharedRows::to_rows(const at::Tensor& x, const ColumnsByRank& columns, int64_t width) const {
  return with_backward(collect_columns(x, columns, width), x, [self = *this, columns](const at::Tensor& dy) {
    return std::vector{self.spread_columns(dy, columns)};
  });
}

at::Tensor SharedRows::sum(const at::Tensor& x) const {
  if (!x.requires_grad()) return all_reduced(x);
  return with_backward(all_reduced(x), x,
                       [self = *this](const at::Tensor& dy) { return std::vector{self.all_reduced(dy)}; });
}

at::Tensor SharedRows::spread_columns(const at::Tensor& x, const ColumnsByRank& columns) const {
  const at::NoGradGuard no_grad;
  at::Tensor all = x.new_empty({rows_, width_of(columns[rank()])});
  std::vector<at::Tensor> sent, received;
  for (int peer = 0; peer < ranks(); ++peer) {
    std::vector<at::Tensor> pieces;
    for (const auto& [first, count] : columns[peer]) pieces.push_back(x.narrow(1, first, count));
    received.push_back(all.narrow(0, of(peer).first, of(peer).count));
    sent.push_back(peer == rank() ? received.back() : x.new_empty({x.size(0), width_of(columns[peer])}));
    at::cat_out(sent.back(), pieces, 1);
  }
  all_to_all(sent, received);
  return all;
}

// A column that several ranks hold gets the sum of their values.
at::Tensor SharedRows::collect_columns(const at::Tensor& x, const ColumnsByRank& columns,
                                       int64_t width) const {
  const at::NoGradGuard no_grad;
  const at::Tensor all = x.contiguous();
  std::vector<at::Tensor> sent, received;
  int64_t arriving = 0;
  for (int peer = 0; peer < ranks(); ++peer) {
    sent.push_back(all.narrow(0, of(peer).first, of(peer).count));
    received.push_back(peer == rank() ? sent.back() : x.new_empty({mine().count, width_of(columns[peer])}));
    arriving += received.back().size(1);
  }
  all_to_all(sent, received);

  const bool adds = arriving > width;
  const at::Tensor rows =
      adds ? x.new_zeros({mine().count, width}, at::kFloat) : x.new_empty({mine().count, width});
  for (int peer = 0; peer < ranks(); ++peer) {
    int64_t next = 0;
    for (const auto& [first, count] : columns[peer]) {
      const at::Tensor to = rows.narrow(1, first, count), from = received[peer].narrow(1, next, count);
      adds ? to.add_(from) : to.copy_(from);
      next += count;
    }
  }
  received.clear();
  return rows.to(x.scalar_type());
}

at::Tensor SharedRows::all_reduced(const at::Tensor& x) const {
  const at::NoGradGuard no_grad;
  const bool is_double = x.scalar_type() == at::kDouble;
  const at::Tensor total = x.new_empty(x.sizes(), is_double ? at::kDouble : at::kFloat).copy_(x);
  between_computations([&] {
    group_.ranks->all_reduce(total.data_ptr(), total.numel(), is_double ? DType::kFp64 : DType::kFp32);
  });
  return total.to(x.scalar_type());
}

void SharedRows::all_to_all(const std::vector<at::Tensor>& sent,
                            const std::vector<at::Tensor>& received) const {
  between_computations(
      [&] { group_.ranks->exchange(messages_of(sent, rank()), messages_of(received, rank())); });
}

// The next op needs the result in any case. Its wait also keeps ATen from reusing the buffers too early.
template <class Collective>
void SharedRows::between_computations(const Collective& collective) const {
  Stream& stream = group_.ranks->stream();
  stream.wait(group_.compute->record());
  collective();
  group_.compute->wait(stream.record());
}

}  // namespace strain::ops
