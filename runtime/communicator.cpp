#include "runtime/communicator.h"

#include <algorithm>
#include <map>

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/job.h"
#include "runtime/mpi/mpi_communicator.h"
#include "runtime/nccl/nccl_communicator.h"

namespace strain {
namespace {

class SingleRankCommunicator final : public Communicator {
 public:
  explicit SingleRankCommunicator(Device& device) : stream_(device.make_stream()) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }
  const char* backend() const override { return "none"; }
  Stream& stream() override { return *stream_; }
  const std::vector<int>& nodes() const override { return nodes_; }

  void all_gather(void*, int64_t, DType) override {}
  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype, Reduction) override {
    stream_->copy(shard, whole, shard_numel * element_bytes(dtype));
  }
  void all_reduce(void*, int64_t, DType) override {}
  void exchange(std::span<const Message>, std::span<const Message>) override {}
  Communicator& group(const std::vector<int>&) override { return *this; }

 private:
  std::vector<int> nodes_{0};
  std::unique_ptr<Stream> stream_;
};

// Each rank checks only its own device against the others, so that the message names the host with the
// problem.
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

// Like NCCL, this treats ranks with the same host name as one node.
std::vector<int> nodes_of_ranks(Job& job) {
  std::map<std::string, int> numbers;
  std::vector<int> nodes;
  for (const std::string& host : job.exchange(job.self().host))
    nodes.push_back(numbers.emplace(host, numbers.size()).first->second);
  return nodes;
}

}  // namespace

std::unique_ptr<Communicator> connect(Job& job, Device& device) {
  check_devices(job, device);
  if (const auto ordinal = device.cuda_ordinal()) return connect_nccl(job, nodes_of_ranks(job), *ordinal);
  if (job.self().size == 1) return std::make_unique<SingleRankCommunicator>(device);
  return connect_mpi(job, nodes_of_ranks(job));
}

}  // namespace strain
