#include "runtime/mpi/mpi_communicator.h"

#include <algorithm>
#include <array>

#include "runtime/host/host_stream.h"
#include "runtime/members.h"
#include "runtime/mpi/mpi_world.h"
#include "runtime/mpi/sum.h"

namespace strain {
namespace {

// A collective runs in rounds. In each, a rank sends one chunk to every peer and receives one from it. A few
// rounds are in flight at once.
constexpr int64_t kRoundsInFlight = 4;

// These are the bytes that a rank receives in one round. Each message costs a handshake, which favours large
// rounds, but the data of a sum should still be in the CPU cache when it is added up.
constexpr int64_t kSumRoundBytes = 1 << 20;
constexpr int64_t kGatherRoundBytes = 4 << 20;

constexpr const char* kAdvice = "Check the network between the nodes.";
constexpr Operation kAllGather{"all-gather", kAdvice};
constexpr Operation kReduceScatter{"reduce-scatter", kAdvice};
constexpr Operation kAllReduce{"all-reduce", kAdvice};
constexpr Operation kExchange{"exchange", kAdvice};

// Views a buffer as one shard for each rank, cut into chunks. The last shards may be short or empty.
template <class Byte>
struct Shards {
  Byte* start;
  int64_t bytes;
  int64_t shard_bytes;
  int64_t chunk_bytes;

  int64_t rounds() const { return (shard_bytes + chunk_bytes - 1) / chunk_bytes; }

  std::span<Byte> chunk(int rank, int64_t round) const {
    const int64_t end = std::min((rank + 1) * shard_bytes, bytes);
    const int64_t first = std::min(rank * shard_bytes + round * chunk_bytes, end);
    return {start + first, start + std::min(first + chunk_bytes, end)};
  }
};

// What the communicators of all groups share. One thread runs their collectives, one after the other.
struct MpiConnection {
  MpiConnection(Job& job, std::vector<int> job_nodes)
      : self(job.self().rank), nodes(std::move(job_nodes)), world(job) {
    stream->run([this] { world.start(); });
    stream->record().wait();
    stream->poll_while_idle(MpiWorld::make_progress);
  }

  ~MpiConnection() {
    stream->poll_while_idle({});
    if (std::uncaught_exceptions() > 0) {
      world.abandon();
    } else {
      stream->run([this] { world.finish(); });
    }
  }

  int self;
  std::vector<int> nodes;
  MpiWorld world;
  std::array<Transfers, kRoundsInFlight> in_flight;
  std::vector<std::byte> inboxes;
  std::map<std::vector<int>, std::unique_ptr<Communicator>> groups;
  std::unique_ptr<HostStream> stream = make_worker_stream();  // declared last, so that its thread ends first
};

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MpiConnection& connection, std::span<const int> groups)
      : connection_(connection), members_(groups, connection.nodes, connection.self) {}

  // The job's own communicator owns the connection.
  explicit MpiCommunicator(std::unique_ptr<MpiConnection> connection)
      : MpiCommunicator(*connection, std::vector<int>(connection->nodes.size())) {
    owned_ = std::move(connection);
  }

  int rank() const override { return members_.rank; }
  int size() const override { return members_.size(); }
  const char* backend() const override { return "mpi"; }
  Stream& stream() override { return stream_; }
  const std::vector<int>& nodes() const override { return members_.nodes; }

  Communicator& group(const std::vector<int>& groups) override {
    std::unique_ptr<Communicator>& found = connection_.groups[groups];
    if (!found) found = std::make_unique<MpiCommunicator>(connection_, groups);
    return *found;
  }

  void all_gather(void* whole, int64_t shard_numel, DType dtype) override {
    const int64_t shard_bytes = shard_numel * element_bytes(dtype);
    stream_.run([=, this] {
      const ScopedWait waiting(world_.counter(), kAllGather);
      gather(static_cast<std::byte*>(whole), size() * shard_bytes, shard_bytes);
    });
  }

  void reduce_scatter(const void* whole, void* shard, int64_t shard_numel, DType dtype,
                      Reduction reduction) override {
    const int64_t shard_bytes = shard_numel * element_bytes(dtype);
    stream_.run([=, this] {
      const ScopedWait waiting(world_.counter(), kReduceScatter);
      reduce(static_cast<const std::byte*>(whole), size() * shard_bytes, shard_bytes,
             static_cast<std::byte*>(shard), dtype, reduction == Reduction::kMean ? 1.0 / size() : 1);
    });
  }

  // Each element is summed by one rank, so all receive the same bits.
  void all_reduce(void* data, int64_t numel, DType dtype) override {
    auto* whole = static_cast<std::byte*>(data);
    const int64_t bytes = numel * element_bytes(dtype);
    const int64_t shard_bytes = (numel + size() - 1) / size() * element_bytes(dtype);
    stream_.run([=, this] {
      const ScopedWait waiting(world_.counter(), kAllReduce);
      reduce(whole, bytes, shard_bytes, whole + std::min(rank() * shard_bytes, bytes), dtype, 1);
      gather(whole, bytes, shard_bytes);
    });
  }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    stream_.run([this, out = std::vector(sends.begin(), sends.end()),
                 in = std::vector(receives.begin(), receives.end())] {
      const ScopedWait waiting(world_.counter(), kExchange);
      const auto bytes = [](const Message& message) {
        return std::span(static_cast<std::byte*>(message.data), message.bytes);
      };
      Transfers transfers;
      for (const Message& message : in)
        world_.receive(bytes(message), members_.in_job[message.peer], transfers);
      for (const Message& message : out)
        world_.send(bytes(message), members_.in_job[message.peer], transfers);
      world_.wait(transfers);
    });
  }

 private:
  // A chunk is a whole number of pages. It is at least eight, so that with many ranks the cost of each
  // message does not dominate.
  int64_t chunk_bytes(int64_t round_bytes) const {
    return std::max<int64_t>(round_bytes / std::max(size() - 1, 1) >> 12, 8) << 12;
  }

  // Calls post(round, peer, transfers) for every peer, and arrived(round) once those transfers are done.
  template <class Post, class Arrived>
  void pipeline(int64_t rounds, Post post, Arrived arrived) {
    for (int64_t round = 0; round < rounds + kRoundsInFlight; ++round) {
      Transfers& transfers = connection_.in_flight[round % kRoundsInFlight];
      if (round >= kRoundsInFlight) {
        world_.wait(transfers);
        arrived(round - kRoundsInFlight);
      }
      // Each rank starts with its own neighbour, so that they do not all send to the same rank at once.
      for (int step = 1; step < size() && round < rounds; ++step)
        post(round, (rank() + step) % size(), transfers);
    }
  }

  void gather(std::byte* whole, int64_t bytes, int64_t shard_bytes) {
    const Shards<std::byte> shards{whole, bytes, shard_bytes, chunk_bytes(kGatherRoundBytes)};
    const auto post = [&](int64_t round, int peer, Transfers& transfers) {
      world_.receive(shards.chunk(peer, round), members_.in_job[peer], transfers);
      world_.send(shards.chunk(rank(), round), members_.in_job[peer], transfers);
    };
    pipeline(shards.rounds(), post, [](int64_t) {});
  }

  void reduce(const std::byte* whole, int64_t bytes, int64_t shard_bytes, std::byte* out, DType dtype,
              double factor) {
    const Shards<const std::byte> shards{whole, bytes, shard_bytes, chunk_bytes(kSumRoundBytes)};
    connection_.inboxes.resize(kRoundsInFlight * size() * shards.chunk_bytes);
    const auto inbox = [&](int64_t round, int peer) {
      return std::span(connection_.inboxes)
          .subspan((round % kRoundsInFlight * size() + peer) * shards.chunk_bytes,
                   shards.chunk(rank(), round).size());
    };
    const auto post = [&](int64_t round, int peer, Transfers& transfers) {
      world_.receive(inbox(round, peer), members_.in_job[peer], transfers);
      world_.send(shards.chunk(peer, round), members_.in_job[peer], transfers);
    };
    std::vector<const std::byte*> terms(size());
    pipeline(shards.rounds(), post, [&](int64_t round) {
      const auto mine = shards.chunk(rank(), round);
      if (mine.empty()) return;
      for (int peer = 0; peer < size(); ++peer)
        terms[peer] = peer == rank() ? mine.data() : inbox(round, peer).data();
      sum_in_order(terms, out + round * shards.chunk_bytes, std::ssize(mine) / element_bytes(dtype), dtype,
                   factor);
    });
  }

  MpiConnection& connection_;
  MpiWorld& world_ = connection_.world;
  HostStream& stream_ = *connection_.stream;
  Members members_;
  std::unique_ptr<MpiConnection> owned_;  // declared last, since its thread uses the other members
};

}  // namespace

std::unique_ptr<Communicator> connect_mpi(Job& job, std::vector<int> nodes) {
  return std::make_unique<MpiCommunicator>(std::make_unique<MpiConnection>(job, std::move(nodes)));
}

}  // namespace strain
