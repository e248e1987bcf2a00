// Checks every collective on whichever device and however many ranks it is started with. With --huge it
// checks shards above 2 GiB instead.
#include <bit>
#include <cmath>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tests/distributed/gpu_memory.h"
#include "tests/distributed/rank_main.h"

namespace strain::test {
namespace {

double round_to(DType dtype, double value) {
  if (dtype == DType::kFp64) return value;
  int exponent = 0;
  const int digits = dtype == DType::kBf16 ? 8 : 24;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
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
        memory_(device.cuda_ordinal() ? allocate_on_gpu(bytes_) : image_) {}

  std::byte* at(int64_t index) const { return memory_.get() + index * element_bytes(dtype_); }

  // `value` must be exact in the dtype. A bf16 value is the upper half of a float.
  void set(int64_t index, double value) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    if (dtype_ == DType::kBf16) image<uint16_t>()[index] = bits >> 16;
    if (dtype_ == DType::kFp32) image<uint32_t>()[index] = bits;
    if (dtype_ == DType::kFp64) image<double>()[index] = value;
  }

  double get(int64_t index) const {
    if (dtype_ == DType::kBf16) return std::bit_cast<float>(uint32_t{image<uint16_t>()[index]} << 16);
    return dtype_ == DType::kFp32 ? std::bit_cast<float>(image<uint32_t>()[index]) : image<double>()[index];
  }

  void expect(int64_t index, double expected, const char* operation) const {
    const double value = get(index);
    if (value == expected) return;
    throw Error("{} of {}: element {} of {} is {}, and should be {}.", operation, name_of(dtype_), index,
                bytes_ / element_bytes(dtype_), value, expected);
  }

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
  DType dtype;
  int64_t numel;
  int64_t stride = 1;  // between the elements that are set and checked

  double term(int rank, int64_t index) const {
    uint64_t hash = (index * 1021 + rank + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
    // NCCL sums in the dtype and in its own order, so it gets integers whose sums are all exact.
    if (device.cuda_ordinal()) return static_cast<double>((hash >> 32) % (256 / ranks.size() + 1));
    return round_to(dtype, std::ldexp(static_cast<double>(static_cast<int64_t>(hash)),
                                      -63 - static_cast<int>(hash % 16)));
  }

  double sum(int64_t index) const {
    const DType accumulator = dtype == DType::kBf16 ? DType::kFp32 : dtype;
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

  void verify(Buffer& buffer, int64_t count, const char* operation,
              const std::function<double(int64_t)>& expected) const {
    buffer.download();
    for (int64_t i = 0; i < count; i += stride) buffer.expect(i, expected(i), operation);
    buffer.expect(count, -1, operation);
  }

  void all_gather() const {
    Buffer whole = filled(numel * ranks.size());
    ranks.all_gather(whole.at(0), numel, dtype);
    verify(whole, numel * ranks.size(), "all-gather",
           [&](int64_t i) { return term(static_cast<int>(i / numel), i); });
  }

  void reduce_scatter_in_place() const {
    Buffer whole = filled(numel * ranks.size());
    ranks.reduce_scatter(whole.at(0), whole.at(ranks.rank() * numel), numel, dtype);
    verify(whole, numel * ranks.size(), "reduce-scatter in place",
           [&](int64_t i) { return i / numel == ranks.rank() ? sum(i) : own(i); });
  }

  void reduce_scatter_apart() const {
    Buffer whole = filled(numel * ranks.size());
    Buffer shard = filled(numel);
    ranks.reduce_scatter(whole.at(0), shard.at(0), numel, dtype);
    verify(shard, numel, "reduce-scatter", [&](int64_t i) { return sum(ranks.rank() * numel + i); });
    verify(whole, numel * ranks.size(), "reduce-scatter's input", [&](int64_t i) { return own(i); });
  }

  void all_reduce() const {
    Buffer data = filled(numel);
    ranks.all_reduce(data.at(0), numel, dtype);
    verify(data, numel, "all-reduce", [&](int64_t i) { return sum(i); });
  }
};

void run_suite(Job& job, bool huge) {
  std::unique_ptr<Device> device;
  job.together([&] { device = open_device(job, false); });
  const auto ranks = connect(job, *device);
  if (huge) {
    const Case one{*device, *ranks, DType::kBf16, (int64_t{1} << 30) + 4099, 4099};
    one.reduce_scatter_in_place();
    one.all_gather();
  } else {
    for (const DType dtype : {DType::kBf16, DType::kFp32, DType::kFp64}) {
      // The largest has more chunks than are in flight at once, and a short last one.
      for (const int64_t numel : {int64_t{0}, int64_t{1}, int64_t{2}, int64_t{7}, int64_t{4099},
                                  7 * (750000 / element_bytes(dtype) + 1)}) {
        const Case one{*device, *ranks, dtype, numel, numel > 10000 ? 7 : 1};
        one.all_gather();
        one.reduce_scatter_in_place();
        one.reduce_scatter_apart();
        one.all_reduce();
      }
    }
  }
  job.together([] {});
  if (ranks->rank() == 0)
    fmt::print("passed: {} x {}, back end {}\n", ranks->size(), device->description(), ranks->backend());
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  const bool huge = argc > 1 && std::string_view(argv[1]) == "--huge";
  return strain::test::rank_main({}, [&](strain::Job& job) { strain::test::run_suite(job, huge); });
}
