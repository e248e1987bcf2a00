#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/dtype.h"
#include "runtime/stream.h"

namespace strain {

class Device;
class Job;

// A mean can stay finite where the sum would overflow.
enum class Reduction { kSum, kMean };

// Runs collectives over all ranks or a group of them, on the device's memory. Every rank must make the same
// calls in the same order. The calls are asynchronous: they put work on stream().
class Communicator {
 public:
  struct Message {
    int peer;  // never this rank
    void* data;
    int64_t bytes;  // below 2 GiB
  };

  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual const char* backend() const = 0;
  virtual Stream& stream() = 0;

  // Returns the node of each rank. Nodes are numbered from 0, in the order of their first ranks.
  virtual const std::vector<int>& nodes() const = 0;

  // `whole` holds size() shards. Each rank has filled its own, and receives the others.
  virtual void all_gather(void* whole, int64_t shard_numel, DType dtype) = 0;

  // `shard` receives the sum over ranks of this rank's shard of `whole`. It must either be that part of
  // `whole` or lie outside `whole`. The rest of `whole` is left unchanged. On the CPU, 16-bit numbers are
  // summed in fp32 and rounded once. NCCL rounds the sum again at every rank, so its error grows with the
  // number of ranks.
  virtual void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                              Reduction reduction = Reduction::kSum) = 0;

  // Sums in place. All ranks receive the same bits.
  virtual void all_reduce(void* data, int64_t numel, DType dtype) = 0;

  // Sends and receives all the messages at once. Each needs a matching one of the same size in its peer's
  // call, and the messages between two ranks are matched in order. A rank that has no messages must still
  // make the call.
  virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;

  // Returns the communicator of this rank's group, which uses the same stream. `groups` has a group's number
  // for each of the job's ranks, and the members keep their order. The first call for a division may connect
  // the ranks, so all must make it. The result lives as long as the job's own communicator.
  virtual Communicator& group(const std::vector<int>& groups) = 0;
};

// Returns a communicator that uses NCCL on GPUs, MPI on CPUs, or plain copies for a single rank on the CPU.
// Every rank must call it. It throws JobFailed if only some ranks have a GPU, or if two share one. `job` and
// `device` must outlive the result. Its destructor waits for the other ranks, except during an exception,
// when it abandons its work.
std::unique_ptr<Communicator> connect(Job& job, Device& device);

}  // namespace strain
