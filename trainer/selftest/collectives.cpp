#include <ATen/ops/empty.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "trainer/kernels/element.h"
#include "trainer/selftest/checks.h"
#include "trainer/zero/slot.h"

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

std::shared_ptr<std::byte> allocate_on(const Device& device, int64_t bytes) {
  const at::Tensor memory = at::empty({bytes}, at::TensorOptions(torch_device(device)).dtype(at::kByte));
  return {static_cast<std::byte*>(memory.data_ptr()), [memory](std::byte*) {}};
}

// A buffer on the device with its image on the host. Copies have a stream of their own, so that events are
// checked too.
class Buffer {
 public:
  Buffer(Device& device, Stream& user, int64_t numel, DType dtype)
      : user_(user),
        copier_(device.make_stream()),
        dtype_(dtype),
        bytes_(numel * element_bytes(dtype)),
        image_(device.allocate_pinned(bytes_)),
        memory_(device.is_gpu() ? allocate_on(device, bytes_) : image_) {
    // ATen may hand out memory that earlier work on its stream still uses.
    copier_->wait(device.compute().record());
  }

  std::byte* at(int64_t index) const { return memory_.get() + index * element_bytes(dtype_); }

  // `value` must be exact in the dtype.
  void set(int64_t index, double value) {
    if (dtype_ == DType::kFp64) {
      image<double>()[index] = value;
      return;
    }
    with_type(dtype_, [&](auto type) { narrow(static_cast<float>(value), image<decltype(type)>()[index]); });
  }

  double get(int64_t index) const {
    if (dtype_ == DType::kFp64) return image<double>()[index];
    return with_type(dtype_, [&](auto type) { return widen(image<decltype(type)>()[index]); });
  }

  void clear() { std::fill_n(image_.get(), bytes_, std::byte{}); }

  void upload() {
    copier_->copy(memory_.get(), image_.get(), bytes_);
    user_.wait(copier_->record());
  }

  void download() {
    copier_->wait(user_.record());
    copier_->copy(image_.get(), memory_.get(), bytes_);
    copier_->record().wait();
  }

 private:
  template <class Element>
  Element* image() const {
    return reinterpret_cast<Element*>(image_.get());
  }

  Stream& user_;
  std::unique_ptr<Stream> copier_;
  DType dtype_;
  int64_t bytes_;
  std::shared_ptr<std::byte> image_;
  std::shared_ptr<std::byte> memory_;
};

// One size and dtype. Each buffer has a spare element at its end, which must stay as it was.
struct Case {
  Device& device;
  Communicator& ranks;
  std::string& fault;  // the first
  DType dtype;
  int64_t numel;
  int64_t stride = 1;  // between the elements that are set and checked

  double term(int rank, int64_t index) const {
    uint64_t hash = (index * 1021 + rank + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
    if (device.is_gpu()) {
      // NCCL sums in the dtype and in its own order, so it gets integers whose sums are all exact in bf16. Of
      // many ranks, only some add to each element.
      const int turns = (ranks.size() + 127) / 128, terms = (ranks.size() + turns - 1) / turns;
      return (index + rank) % turns == 0 ? static_cast<double>((hash >> 32) % (256 / terms + 1)) : 0;
    }
    return round_to(dtype, std::ldexp(static_cast<double>(static_cast<int64_t>(hash)),
                                      -63 - static_cast<int>(hash % 16)));
  }

  double sum(int64_t index) const {
    const DType accumulator = dtype == DType::kFp64 ? dtype : DType::kFp32;
    double total = 0;
    for (int rank = 0; rank < ranks.size(); ++rank) total = round_to(accumulator, total + term(rank, index));
    return round_to(dtype, total);
  }

  double own(int64_t index) const { return term(ranks.rank(), index); }

  Buffer filled(int64_t count) const {
    Buffer buffer(device, ranks.stream(), count + 1, dtype);
    for (int64_t i = 0; i < count; i += stride) buffer.set(i, own(i));
    buffer.set(count, -1);
    buffer.upload();
    return buffer;
  }

  void verify(Buffer& buffer, int64_t count, const char* what,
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

  void all_gather() {
    Buffer whole = filled(numel * ranks.size());
    ranks.all_gather(whole.at(0), numel, dtype);
    verify(whole, numel * ranks.size(), "the result",
           [&](int64_t i) { return term(static_cast<int>(i / numel), i); });
  }

  void reduce_scatter_in_place() {
    Buffer whole = filled(numel * ranks.size());
    ranks.reduce_scatter(whole.at(0), whole.at(ranks.rank() * numel), numel, dtype);
    verify(whole, numel * ranks.size(), "the result in place",
           [&](int64_t i) { return i / numel == ranks.rank() ? sum(i) : own(i); });
  }

  void reduce_scatter() {
    reduce_scatter_in_place();
    Buffer whole = filled(numel * ranks.size());
    Buffer shard = filled(numel);
    ranks.reduce_scatter(whole.at(0), shard.at(0), numel, dtype);
    verify(shard, numel, "the result", [&](int64_t i) { return sum(ranks.rank() * numel + i); });
    verify(whole, numel * ranks.size(), "the input", [&](int64_t i) { return own(i); });
  }

  void all_reduce() {
    Buffer data = filled(numel);
    ranks.all_reduce(data.at(0), numel, dtype);
    verify(data, numel, "the result", [&](int64_t i) { return sum(i); });
  }
};

// The mean time of one call on bf16.
std::string timing(Device& device, Communicator& ranks,
                   const std::function<void(std::byte* whole, int64_t shard_numel)>& issue) {
  constexpr int kRepeats = 5;
  const int64_t shard_numel = (device.is_gpu() ? 1 << 25 : 1 << 22) / ranks.size();
  const auto bytes = static_cast<double>(2 * shard_numel * ranks.size());
  Buffer zeros(device, ranks.stream(), shard_numel * ranks.size(), DType::kBf16);
  zeros.clear();
  zeros.upload();
  const auto seconds_for = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) issue(zeros.at(0), shard_numel);
    ranks.stream().record().wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(1);  // warms up, and lines the ranks up
  const double seconds = seconds_for(kRepeats) / kRepeats;
  return fmt::format(
      "{:.0f} MiB in {:.2f} ms, {}", bytes / (1 << 20), seconds * 1e3,
      ranks.size() == 1 ? "with no other rank" : fmt::format("{:.2f} GB/s", bytes / seconds / 1e9));
}

Finding check_collective(Device& device, Communicator& ranks, void (Case::*exercise)(),
                         const std::function<void(std::byte*, int64_t)>& issue) {
  std::string fault;
  for (const DType dtype : {DType::kBf16, DType::kFp16, DType::kFp32, DType::kFp64}) {
    // Among a few ranks, this has more chunks than MPI has in flight at once, and a short last one.
    const int64_t largest = 7 * (std::min(750'000, 4'000'000 / ranks.size()) / element_bytes(dtype) + 1);
    for (const int64_t numel : std::initializer_list<int64_t>{0, 1, 2, 7, 4099, largest}) {
      Case one{device, ranks, fault, dtype, numel, numel == largest ? 7 : 1};
      (one.*exercise)();
    }
  }
  const std::string time = timing(device, ranks, issue);
  return {fault.empty(), fault.empty() ? "exact; " + time : fault};
}

}  // namespace

std::vector<Check> collective_checks(Device& device, Communicator& ranks) {
  const auto of = [&](void (Case::*exercise)(), auto issue) {
    return [=, &device, &ranks] { return check_collective(device, ranks, exercise, issue); };
  };
  constexpr DType kTimed = DType::kBf16;
  const auto gather = [&](std::byte* whole, int64_t numel) { ranks.all_gather(whole, numel, kTimed); };
  const auto scatter = [&](std::byte* whole, int64_t numel) {
    ranks.reduce_scatter(whole, whole + ranks.rank() * numel * element_bytes(kTimed), numel, kTimed);
  };
  const auto reduce = [&](std::byte* whole, int64_t numel) {
    ranks.all_reduce(whole, numel * ranks.size(), kTimed);
  };
  return {{"all-gather", of(&Case::all_gather, gather)},
          {"reduce-scatter", of(&Case::reduce_scatter, scatter)},
          {"all-reduce", of(&Case::all_reduce, reduce)}};
}

Finding check_huge_shards(Device& device, Communicator& ranks) {
  std::string fault;
  Case huge{device, ranks, fault, DType::kBf16, (int64_t{1} << 30) + 4099, 4099};
  huge.reduce_scatter_in_place();
  huge.all_gather();
  return {fault.empty(), fault};
}

}  // namespace strain::selftest
