#include "trainer/ops/adapter.h"

#include <ATen/core/grad_mode.h>

#include "trainer/ops/dispatch.h"
#include "trainer/ops/plain.h"
#include "trainer/ops/product.h"

namespace strain::ops {
namespace {

// Writes residual + dropout(x) to `out`, which may be either of them.
at::Tensor drop_into(const at::Tensor& out, const at::Tensor& x, const Dropout& dropout,
                     const at::Tensor& residual = {}) {
  const at::NoGradGuard no_grad;
  if (!is_fused(Kernel::kDropout)) return out.copy_(plain::dropout_add(x, dropout, residual));
  run_on_device_of(x, DropoutAdd{rows_of(x), x.data_ptr(), address(residual), dropout, out.data_ptr()});
  return out;
}

// Calls visit(b, outputs, ranks) for each part. outputs(y) returns the part's columns of the layer's output,
// and ranks(t) its columns of the low-rank activations.
template <class Visit>
void for_each_adapted_part(const Adapter& adapter, const Visit& visit) {
  const at::NoGradGuard no_grad;
  const int64_t rank = adapter.b.value.size(1);
  int64_t row = 0, column = 0;
  for (const Adapter::Part& part : adapter.parts) {
    const auto rows = [&](const at::Tensor& all) {
      return all.defined() ? all.narrow(0, row, part.count) : all;
    };
    visit(
        Weight{rows(adapter.b.value), rows(adapter.b.grad), adapter.b.accumulates},
        [&](const at::Tensor& y) { return y.narrow(1, part.first, part.count); },
        [&](const at::Tensor& t) { return t.narrow(1, column, rank); });
    row += part.count;
    column += rank;
  }
}

}  // namespace

at::Tensor adapter_input(const Adapter& adapter, const at::Tensor& x) {
  return adapter.dropout.rate == 0
             ? x
             : drop_into(x.new_empty(x.sizes()), x.detach().contiguous(), adapter.dropout);
}

at::Tensor into_adapter_input(const Adapter& adapter, const at::Tensor& x) {
  return adapter.dropout.rate == 0 ? x : drop_into(x, x, adapter.dropout);
}

at::Tensor low_rank_of(const Adapter& adapter, const at::Tensor& input) {
  at::Tensor low_rank = input.new_empty({input.size(0), adapter.a.value.size(0)});
  write_scaled_product(low_rank, input, adapter.a.value.t(), adapter.scale);
  return low_rank;
}

at::Tensor add_adapter_output(const Adapter& adapter, const at::Tensor& input, const at::Tensor& y) {
  at::Tensor low_rank = low_rank_of(adapter, input);
  for_each_adapted_part(adapter, [&](const Weight& b, auto outputs, auto ranks) {
    add_product(outputs(y), ranks(low_rank), b.value.t());
  });
  return low_rank;
}

at::Tensor backward_through_b(const Adapter& adapter, const at::Tensor& low_rank, const at::Tensor& dy) {
  at::Tensor dlow_rank = low_rank.new_empty(low_rank.sizes());
  for_each_adapted_part(adapter, [&](const Weight& b, auto outputs, auto ranks) {
    add_weight_gradient(b, outputs(dy), ranks(low_rank));
    write_scaled_product(ranks(dlow_rank), outputs(dy), b.value, adapter.scale);
  });
  return dlow_rank;
}

void add_input_gradient(const Adapter& adapter, const at::Tensor& dlow_rank, const at::Tensor& dx) {
  if (adapter.dropout.rate == 0) return add_product(dx, dlow_rank, adapter.a.value);
  drop_into(dx, product(dlow_rank, adapter.a.value), adapter.dropout, dx);
}

}  // namespace strain::ops
