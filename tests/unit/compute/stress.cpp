#include "tests/unit/compute/stress.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>

#include "runtime/host/host_stream.h"

namespace strain::test {
namespace {

class SleepyStream final : public HostStream {
 public:
  SleepyStream(std::unique_ptr<HostStream> inner, unsigned seed)
      : inner_(std::move(inner)),
        random_(seed),
        drops_waits_(seed == 1 && std::getenv("STRESS_DROPS_A_WAIT") != nullptr) {}

  Event record() override { return inner_->record(); }
  void poll_while_idle(std::function<void()> poll) override { inner_->poll_while_idle(std::move(poll)); }

  void run(std::function<void()> work) override {
    if (drops_waits_ && std::strstr(work.target_type().name(), "HostStream4wait") != nullptr) return;
    // Some work is delayed, at times for longer than a block takes.
    const std::chrono::microseconds delay(random_() % 24 == 0 ? random_() % 3000 : 0);
    inner_->run([delay, work = std::move(work)] {
      std::this_thread::sleep_for(delay);
      work();
    });
  }

 private:
  std::unique_ptr<HostStream> inner_;
  std::minstd_rand random_;
  bool drops_waits_;  // if set, the first stream (that of the collectives) waits for no other
};

class Poisoning final : public Communicator {
 public:
  explicit Poisoning(std::unique_ptr<Communicator> inner) : inner_(std::move(inner)) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  const char* backend() const override { return inner_->backend(); }
  Stream& stream() override { return inner_->stream(); }
  const std::vector<int>& nodes() const override { return inner_->nodes(); }
  void all_reduce(void* data, int64_t numel, DType dtype) override { inner_->all_reduce(data, numel, dtype); }

  Communicator& group(const std::vector<int>& groups) override { return inner_->group(groups); }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    inner_->exchange(sends, receives);
  }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    poison_others(whole, shard_numel * element_bytes(dtype));
    inner_->all_gather(whole, shard_numel, dtype);
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                      Reduction reduction) override {
    inner_->reduce_scatter(whole, shard, shard_numel, dtype, reduction);
    poison_others(const_cast<void*>(whole), shard_numel * element_bytes(dtype));
  }

 private:
  // All ones is a NaN in every format.
  void poison_others(void* whole, int64_t shard_bytes) {
    dynamic_cast<HostStream&>(stream()).run([=, this] {
      for (int other = 0; other < size(); ++other) {
        if (other != rank()) std::memset(static_cast<char*>(whole) + other * shard_bytes, 0xff, shard_bytes);
      }
    });
  }

  std::unique_ptr<Communicator> inner_;
};

}  // namespace

// The names that the linker's --wrap gives make_worker_stream() and its stand-in.
std::unique_ptr<HostStream> real_worker_stream() __asm__("__real__ZN6strain18make_worker_streamEv");
std::unique_ptr<HostStream> sleepy_worker_stream() __asm__("__wrap__ZN6strain18make_worker_streamEv");

std::unique_ptr<HostStream> sleepy_worker_stream() {
  static unsigned streams = 0;
  return std::make_unique<SleepyStream>(real_worker_stream(), ++streams);
}

std::unique_ptr<Communicator> poisoning(std::unique_ptr<Communicator> host_communicator) {
  return std::make_unique<Poisoning>(std::move(host_communicator));
}

}  // namespace strain::test
