#include "trainer/selftest/collective_case.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/selftest/mirrored_buffer.h"

namespace strain::selftest {
namespace {

double round_to(DType dtype, double value) {
  if (dtype == DType::kFp64) return value;
  int exponent = 0;
  std::frexp(value, &exponent);
  const int last_place =
      dtype == DType::kFp16 ? std::max(exponent - 11, -24) : exponent - (dtype == DType::kBf16 ? 8 : 24);
  return std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
}

}  // namespace

double CollectiveCase::term(int rank, int64_t index) const {
  uint64_t hash = (index * 1021 + rank + 1) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
  if (device.is_gpu()) {
    // NCCL sums in the dtype and in its own order, so it gets integers whose sums are all exact in bf16. With
    // many ranks, only some of them add to each element.
    const int period = (ranks.size() + 127) / 128, terms = (ranks.size() + period - 1) / period;
    return (index + rank) % period == 0 ? static_cast<double>((hash >> 32) % (256 / terms + 1)) : 0;
  }
  return round_to(
      dtype, std::ldexp(static_cast<double>(static_cast<int64_t>(hash)), -63 - static_cast<int>(hash % 16)));
}

double CollectiveCase::sum(int64_t index) const {
  const DType accumulator = dtype == DType::kFp64 ? dtype : DType::kFp32;
  double total = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) total = round_to(accumulator, total + term(rank, index));
  return round_to(dtype, total);
}

double CollectiveCase::own(int64_t index) const { return term(ranks.rank(), index); }

MirroredBuffer CollectiveCase::filled(int64_t count) const {
  MirroredBuffer buffer(device, ranks.stream(), count + 1, dtype);
  for (int64_t i = 0; i < count; i += stride) buffer.set(i, own(i));
  buffer.set(count, -1);
  buffer.upload();
  return buffer;
}

void CollectiveCase::verify(MirroredBuffer& buffer, int64_t count, const char* what,
                            const std::function<double(int64_t)>& expected) {
  buffer.download();
  const auto expect = [&](int64_t index, double value) {
    if (!fault.empty() || buffer.get(index) == value) return;
    fault = fmt::format("element {} of {}, {} of {}, is {} and should be {}", index, what, count,
                        name_of(dtype), buffer.get(index), value);
  };
  for (int64_t i = 0; i < count; i += stride) expect(i, expected(i));
  expect(count, -1);
}

void CollectiveCase::all_gather() {
  MirroredBuffer whole = filled(numel * ranks.size());
  ranks.all_gather(whole.at(0), numel, dtype);
  verify(whole, numel * ranks.size(), "the result",
         [&](int64_t i) { return term(static_cast<int>(i / numel), i); });
}

void CollectiveCase::reduce_scatter_in_place() {
  MirroredBuffer whole = filled(numel * ranks.size());
  ranks.reduce_scatter(whole.at(0), whole.at(ranks.rank() * numel), numel, dtype);
  verify(whole, numel * ranks.size(), "the result in place",
         [&](int64_t i) { return i / numel == ranks.rank() ? sum(i) : own(i); });
}

void CollectiveCase::reduce_scatter() {
  reduce_scatter_in_place();
  MirroredBuffer whole = filled(numel * ranks.size());
  MirroredBuffer shard = filled(numel);
  ranks.reduce_scatter(whole.at(0), shard.at(0), numel, dtype);
  verify(shard, numel, "the result", [&](int64_t i) { return sum(ranks.rank() * numel + i); });
  verify(whole, numel * ranks.size(), "the input", [&](int64_t i) { return own(i); });
}

void CollectiveCase::all_reduce() {
  MirroredBuffer data = filled(numel);
  ranks.all_reduce(data.at(0), numel, dtype);
  verify(data, numel, "the result", [&](int64_t i) { return sum(i); });
}

}  // namespace strain::selftest
