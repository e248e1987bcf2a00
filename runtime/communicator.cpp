#include "runtime/communicator.h"

#include <algorithm>

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/job.h"
#include "runtime/mpi/mpi_communicator.h"
#include "runtime/nccl/nccl_communicator.h"

namespace strain {
namespace {

class SolitaryCommunicator final : public Communicator {
 public:
  explicit SolitaryCommunicator(Device& device) : stream_(device.make_stream()) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }
  const char* backend() const override { return "none"; }
  Stream& stream() override { return *stream_; }

  void all_gather(void*, int64_t, DType) override {}
  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype) override {
    stream_->copy(shard, whole, shard_numel * element_bytes(dtype));
  }
  void all_reduce(void*, int64_t, DType) override {}

 private:
  std::unique_ptr<Stream> stream_;
};

// Each rank looks only at its own part in a conflict, so that the message comes from the host that has it.
void check_devices(Job& job, const Device& device) {
  const std::string mine = device.uuid();
  const auto all = job.exchange(mine);
  job.together([&] {
    if (mine.empty()) {
      const auto gpu = std::ranges::find_if(all, [](auto& uuid) { return !uuid.empty(); });
      if (gpu == all.end()) return;
      throw Error(
          "this rank has no GPU, and rank {} has one. Give every task a GPU, or pass --use_cpu to all.",
          gpu - all.begin());
    }
    if (const auto first = std::ranges::find(all, mine) - all.begin(); first != job.self().rank) {
      throw Error("this rank and rank {} would share the {}. Start one task per GPU, with --ntasks-per-node.",
                  first, device.description());
    }
  });
}

}  // namespace

std::unique_ptr<Communicator> connect(Job& job, Device& device) {
  check_devices(job, device);
  if (const auto ordinal = device.cuda_ordinal()) return connect_nccl(job, *ordinal);
  if (job.self().size == 1) return std::make_unique<SolitaryCommunicator>(device);
  return connect_mpi(job);
}

}  // namespace strain
