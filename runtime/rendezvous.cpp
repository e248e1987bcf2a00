#include "runtime/rendezvous.h"

#include <algorithm>
#include <cstdlib>
#include <future>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "runtime/watchdog/watchdog.h"

namespace strain {
namespace {

using namespace std::chrono_literals;

// During together(), each heartbeat of a rank is one of these. The cause of the failure follows kFailed.
constexpr std::string_view kWorking = "w";
constexpr std::string_view kDone = "d";
constexpr std::string_view kFailed = "f";

constexpr std::chrono::seconds kFirstHeartbeat(5);

constexpr Operation kExchange{"an exchange between the ranks", "Check the network between the nodes."};

std::string attempt(const std::function<void()>& work) {
  try {
    work();
    return std::string(kDone);
  } catch (const std::exception& failure) {
    return std::string(kFailed) + failure.what();
  } catch (...) {
    return std::string(kFailed) + "an exception of unknown type.";
  }
}

class DistributedJob final : public Job {
 public:
  DistributedJob(std::unique_ptr<Rendezvous> rendezvous, const Timeouts& timeouts)
      : rendezvous_(std::move(rendezvous)),
        timeouts_(timeouts),
        watchdog_(self(), timeouts, [this] { rendezvous_->abort(); }) {
    try {
      watchdog_.start(self().size == 1 || link_ranks());
    } catch (const Error& failure) {
      watchdog_.fail(FailureKind::kPrimary, failure.what());
    }
  }

  const Identity& self() const override { return rendezvous_->self(); }
  const Timeouts& timeouts() const override { return timeouts_; }
  Watchdog& watchdog() override { return watchdog_; }

  std::vector<std::string> exchange(std::string_view mine) override {
    const ScopedWait waiting(watchdog_.counter(kExchanges), kExchange);
    try {
      return rendezvous_->exchange(mine, std::nullopt);
    } catch (const Error& failure) {
      watchdog_.fail(FailureKind::kSecondary, watchdog_.with_rank_and_host(failure.what()));
    }
  }

  void together(const std::function<void()>& work) override {
    std::promise<std::string> report;
    const auto mine = report.get_future().share();
    auto succeeded = std::async(std::launch::async, [this, mine] { return run_heartbeats(mine); });
    {
      const Busy busy(watchdog_);
      report.set_value(attempt(work));
    }
    // After long work, the next heartbeat may be a minute away. A rank that has failed does not wait for it.
    if (mine.get() != kDone && succeeded.wait_for(kFirstHeartbeat + 1s) == std::future_status::timeout &&
        !agreed_to_fail_) {
      abort(mine.get().substr(kFailed.size()));
    }
    if (!succeeded.get()) throw JobFailed();
  }

  [[noreturn]] void abort(std::string_view cause) override {
    watchdog_.fail(FailureKind::kPrimary, watchdog_.with_rank_and_host(cause));
  }

 private:
  // Connects each rank's watchdog to the next rank's. Returns whether that succeeded on every rank.
  bool link_ranks() {
    const auto endpoints = rendezvous_->exchange(watchdog_.endpoint(), timeouts_.exchange);
    const QueryReply reply = watchdog_.link(endpoints);
    const int next_rank = (self().rank + 1) % self().size;
    const Endpoint next = Endpoint::decode(endpoints[next_rank]);
    const std::string problem =
        reply.answer ? ""
                     : fmt::format("{} cannot connect to {} at {}", self().host, next.host, next.address);
    auto exchanged = std::async(std::launch::async, [&] {
      return rendezvous_->exchange(problem, std::max<std::chrono::milliseconds>(timeouts_.exchange, 20s));
    });
    // A firewall refuses a connection just as a dead rank's host does, but a live rank still joins the
    // exchange.
    if (reply.ended && exchanged.wait_for(5s) == std::future_status::timeout) {
      watchdog_.fail(FailureKind::kRankDied, describe_death(name_ranks({{next_rank, next.host}})));
    }
    const auto problems = exchanged.get();
    const auto first = std::ranges::find_if(problems, [](const auto& one) { return !one.empty(); });
    if (first != problems.end() && self().rank == 0) {
      fmt::print(
          stderr,
          "strain: warning: {}, so a rank that dies or hangs may be found late, and not named. Allow TCP "
          "between the nodes, or choose their network with srun --deepspeed-iface.\n",
          *first);
    }
    return first == problems.end();
  }

  // Exchanges heartbeats until all ranks are done or one has failed, and returns whether all succeeded. A
  // rank sends one when its work ends or the interval has passed, so no single exchange lasts long. The
  // interval grows, because PMIx keeps the data of every exchange and sends it all again.
  bool run_heartbeats(const std::shared_future<std::string>& mine) {
    const auto ended = [&](auto within) { return mine.wait_for(within) == std::future_status::ready; };
    for (std::chrono::milliseconds interval = kFirstHeartbeat;; interval *= 2) {
      interval = std::min(interval, timeouts_.heartbeat);
      const auto reports = exchange(ended(interval) ? mine.get() : kWorking);
      if (std::ranges::count(reports, kDone) == self().size) return true;

      const auto first =
          std::ranges::find_if(reports, [](auto& report) { return report.starts_with(kFailed); });
      if (first == reports.end()) continue;
      agreed_to_fail_ = true;
      watchdog_.expect_exits();
      if (first - reports.begin() == self().rank) {
        const std::string cause = first->substr(kFailed.size());
        print_error(std::ranges::count(reports, *first) == self().size ? cause
                                                                       : watchdog_.with_rank_and_host(cause));
      }
      fail_on_termination();
      // The first rank to exit may get the others killed, so all wait here until the message has been
      // printed.
      exchange({});
      if (!ended(0s)) std::_Exit(1);
      return false;
    }
  }

  std::unique_ptr<Rendezvous> rendezvous_;
  Timeouts timeouts_;
  Watchdog watchdog_;
  std::atomic<bool> agreed_to_fail_ = false;
};

}  // namespace

std::unique_ptr<Job> join_rendezvous(const std::function<std::unique_ptr<Rendezvous>()>& make_rendezvous,
                                     const Timeouts& timeouts) {
  try {
    auto rendezvous = make_rendezvous();
    return rendezvous ? std::make_unique<DistributedJob>(std::move(rendezvous), timeouts) : nullptr;
  } catch (const Error& failure) {
    print_error(fmt::format("on {}: {}", host_name(), failure.what()));
    throw JobFailed();
  }
}

}  // namespace strain
