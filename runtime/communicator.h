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

// A mean does not overflow where only the sum would.
enum class Reduction { kSum, kMean };

// Collectives over all ranks, on memory of the device. Every rank issues the same calls in the same order.
// They are asynchronous: work on stream().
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

  // The node of each rank. Nodes count from 0, in the order of their first ranks.
  virtual const std::vector<int>& nodes() const = 0;

  // `whole` holds size() shards. Each rank has filled its own, and receives the others.
  virtual void all_gather(void* whole, int64_t shard_numel, DType dtype) = 0;

  // `shard` receives the sum over ranks of this rank's shard of `whole`. It is either that part of `whole`
  // or outside it. The rest of `whole` is left as it was. On the host, 16-bit numbers are summed in fp32 and
  // rounded once. NCCL rounds the sum again at every rank, so its error grows with their number.
  virtual void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                              Reduction reduction = Reduction::kSum) = 0;

  // Sums in place. All ranks receive the same bits.
  virtual void all_reduce(void* data, int64_t numel, DType dtype) = 0;

  // Moves all the messages at once. Each needs one of the same size in its peer's call, and those between two
  // ranks pair up in order. A rank that has no messages makes the call all the same.
  virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;
};

// NCCL on a GPU; on the host MPI, or plain copies for a single rank. Every rank must call it. Ranks on
// different kinds of device, or two on one GPU, throw JobFailed. `job` and `device` must outlive the result.
// Its destructor waits for the other ranks, except during an exception: then it abandons its work.
std::unique_ptr<Communicator> connect(Job& job, Device& device);

}  // namespace strain
