// Runs NCCL's operations between real processes, over TCP.
#include "tests/gpu/stand_in/network.h"

#include <condition_variable>
#include <mutex>

#include "tests/gpu/stand_in/computing/ring.h"
#include "tests/gpu/stand_in/computing/scheduler.h"

namespace stand_in {
namespace {

void move_messages(const Links& links, const std::vector<Operation>& messages) {
  std::vector<Transfer> sends, receives;
  for (const Operation& message : messages) {
    const bool is_send = message.kind == Operation::kSend;
    auto* start = static_cast<std::byte*>(is_send ? const_cast<void*>(message.from) : message.to);
    (is_send ? sends : receives).push_back({message.peer, {start, message.bytes()}, message.name()});
  }
  links.move(sends, receives);
}

class TcpNetwork final : public Network, public std::enable_shared_from_this<TcpNetwork> {
 public:
  TcpNetwork(const ncclUniqueId& id, int rank, int ranks) : links_(id, rank, ranks) {}

  int node_of(int rank) const override { return links_.node_of(rank); }

  void issue(const std::vector<Operation>& operations, cudaStream_t stream) override {
    if (!ring_can_run(operations.front()))
      throw NcclFailure{ncclInvalidArgument,
                        "The stand-in cannot compute " + operations.front().name() + "."};
    enqueue_beside(
        stream, [self = shared_from_this(), operations, turn = issued_++] { self->run(operations, turn); });
  }

  std::optional<NcclFailure> failure() override {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

  void abort() override {
    const std::scoped_lock lock(mutex_);
    aborted_ = true;
    links_.shut_down();
    changed_.notify_all();
  }

 private:
  // A communicator's operations run in the order of their issue, whatever their streams.
  void run(const std::vector<Operation>& operations, size_t turn) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finished_ == turn || aborted_; });
    if (aborted_) return;
    lock.unlock();
    try {
      operations.front().is_message() ? move_messages(links_, operations)
                                      : run_on_ring(links_, operations.front());
      lock.lock();
    } catch (const NcclFailure& failure) {
      lock.lock();
      failure_ = failure;
      changed_.wait(lock, [&] { return aborted_; });
    }
    ++finished_;
    changed_.notify_all();
  }

  Links links_;
  size_t issued_ = 0;
  std::mutex mutex_;  // guards the fields below
  std::condition_variable changed_;
  size_t finished_ = 0;
  std::optional<NcclFailure> failure_;
  bool aborted_ = false;
};

}  // namespace

ncclUniqueId new_network_id() { return Links::new_id(); }

std::shared_ptr<Network> join_network(const ncclUniqueId& id, int rank, int ranks) {
  return std::make_shared<TcpNetwork>(id, rank, ranks);
}

}  // namespace stand_in
