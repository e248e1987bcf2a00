#include "runtime/tcp/tcp_job.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "runtime/error.h"
#include "runtime/rendezvous.h"
#include "runtime/tcp/handshake.h"
#include "runtime/tcp/rendezvous_server.h"
#include "runtime/watchdog/diagnosis.h"

namespace strain {
namespace {

using namespace std::chrono_literals;
using tcp::Message;

// The number at the end is the version of the protocol.
std::string job_name(const Launch& launch, const RendezvousAddress& place) {
  return fmt::format("of {} in step {}, strain 4", launch.size, place.step);
}

// If rank 0 never arrives, all the others would time out at once, with no way to agree on which of them
// reports it. So higher ranks wait longer.
tcp::Socket connect_staggered(int rank, const RendezvousAddress& place, std::chrono::milliseconds timeout) {
  const auto stagger = std::bit_width(static_cast<unsigned>(rank) / 2);
  return tcp::connect_to(place, timeout + stagger * 5s);
}

class TcpRendezvous final : public Rendezvous {
 public:
  TcpRendezvous(const Launch& launch, const RendezvousAddress& place, std::chrono::milliseconds timeout)
      : self_{.rank = launch.rank,
              .size = launch.size,
              .host = host_name(),
              .reused_task = launch.reused_task,
              .over_tcp = true},
        server_(launch.rank == 0
                    ? tcp::start_rendezvous_server(tcp::listen_at(place), job_name(launch, place),
                                                   place.secret, launch.size)
                    : std::jthread()),
        connection_(tcp::handshake_with_server(connect_staggered(launch.rank, place, timeout),
                                               fmt::format("{} {}", launch.rank, job_name(launch, place)),
                                               place.secret, timeout)) {}

  ~TcpRendezvous() override { connection_.hang_up(); }

  const Identity& self() const override { return self_; }

  void set_local_ranks(const std::vector<std::string>& hosts) {
    self_.local_size = static_cast<int>(std::ranges::count(hosts, self_.host));
    self_.local_rank = static_cast<int>(std::count(hosts.begin(), hosts.begin() + self_.rank, self_.host));
  }

  std::vector<std::string> exchange(std::string_view mine,
                                    std::optional<std::chrono::milliseconds> timeout) override {
    send({Message::kValue, std::string(mine)});
    std::unique_lock lock(mutex_);
    const auto complete = [&] { return std::ssize(values_) == self_.size; };
    const auto ended = [&] { return complete() || !error_.empty(); };
    if (timeout && !received_.wait_for(lock, *timeout + (self_.rank == 0 ? 0s : kReportGracePeriod), ended)) {
      lock.unlock();
      send({Message::kMissingRanks});
      lock.lock();
      received_.wait_for(lock, 2s, [&] { return ended() || !absent_.empty(); });
      if (!ended()) throw Error("{}", describe_missing_ranks(absent_, *timeout));
    }
    received_.wait(lock, ended);
    if (!complete()) throw Error("{}", error_);
    return std::exchange(values_, {});
  }

  // The server's answer ends this process too. If rank 0 exited before that, its server might not yet have
  // told the other ranks.
  void abort() override {
    send({Message::kAbort});
    std::unique_lock lock(mutex_);
    received_.wait(lock, [&] { return ended_; });
  }

 private:
  void send(const Message& message) {
    const std::scoped_lock lock(sending_);
    connection_.send(message.framed());
  }

  // This runs on a thread of its own, so that another rank's abort ends this process whatever it is doing.
  void listen() {
    for (bool open = true; open;) {
      open = connection_.receive(tcp::kMaxMessageBytes);
      const std::scoped_lock lock(mutex_);
      while (auto message = connection_.take()) {
        if (message->kind == Message::kAbort) std::_Exit(1);
        if (message->kind == Message::kError) error_ = message->body;
        if (message->kind == Message::kMissingRanks) {
          std::istringstream ranks(message->body);
          for (int rank = 0; ranks >> rank;) absent_.push_back({rank, ""});
        }
        if (message->kind == Message::kValue && std::ssize(values_) < self_.size)
          values_.push_back(message->body);
      }
      ended_ = !open;
      if (ended_ && error_.empty()) error_ = "rank 0 has ended early.";
      received_.notify_all();
    }
  }

  Identity self_;
  std::jthread server_;
  tcp::Connection connection_;
  std::mutex sending_;
  std::mutex mutex_;  // guards the next four fields
  std::vector<std::string> values_;
  std::vector<RankOnHost> absent_;
  std::string error_;
  bool ended_ = false;
  std::condition_variable received_;
  std::jthread listener_{[this] { listen(); }};
};

}  // namespace

std::unique_ptr<Job> join_through_tcp(const Launch& launch, const RendezvousAddress& place,
                                      const Timeouts& timeouts) {
  TcpRendezvous* rendezvous = nullptr;
  auto job = join_rendezvous(
      [&] {
        auto made = std::make_unique<TcpRendezvous>(launch, place, timeouts.exchange);
        rendezvous = made.get();
        return made;
      },
      timeouts);
  rendezvous->set_local_ranks(job->exchange(job->self().host));
  job->together([&] { check_rank_variables(launch.rank, launch.size, "srun"); });
  if (launch.rank == 0) {
    fmt::print(stderr, "strain: without PMIx, the ranks met over TCP at {}:{}\n", place.address, place.port);
  }
  return job;
}

}  // namespace strain
