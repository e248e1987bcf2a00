#include "runtime/meeting.h"

#include <algorithm>
#include <cstdlib>
#include <future>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "runtime/watch/watch.h"

namespace strain {
namespace {

using namespace std::chrono_literals;

// What a rank says of its work in each round of together(). The cause follows kFailed.
constexpr std::string_view kWorking = "w";
constexpr std::string_view kDone = "d";
constexpr std::string_view kFailed = "f";

constexpr std::chrono::seconds kFirstPause(5);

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

class MeetingJob final : public Job {
 public:
  MeetingJob(std::unique_ptr<Meeting> meeting, const Patience& patience)
      : meeting_(std::move(meeting)),
        patience_(patience),
        watch_(self(), patience, [this] { meeting_->abort(); }) {
    try {
      watch_.start(self().size == 1 || link_ranks());
    } catch (const Error& failure) {
      watch_.fail(Trouble::kOwn, failure.what());
    }
  }

  const Identity& self() const override { return meeting_->self(); }
  const Patience& patience() const override { return patience_; }
  Watch& watch() override { return watch_; }

  std::vector<std::string> exchange(std::string_view mine) override {
    const Waiting waiting(watch_.lane(kExchanges), kExchange);
    try {
      return meeting_->exchange(mine, std::nullopt);
    } catch (const Error& failure) {
      watch_.fail(Trouble::kConsequence, watch_.located(failure.what()));
    }
  }

  void together(const std::function<void()>& work) override {
    std::promise<std::string> report;
    const auto mine = report.get_future().share();
    auto succeeded = std::async(std::launch::async, [this, mine] { return agree(mine); });
    {
      const Busy busy(watch_);
      report.set_value(attempt(work));
    }
    // Ranks that have worked for long may not join a round for a minute, and a failure does not wait for
    // that.
    if (mine.get() != kDone && succeeded.wait_for(kFirstPause + 1s) == std::future_status::timeout &&
        !agreed_to_fail_) {
      abort(mine.get().substr(kFailed.size()));
    }
    if (!succeeded.get()) throw JobFailed();
  }

  [[noreturn]] void abort(std::string_view cause) override {
    watch_.fail(Trouble::kOwn, watch_.located(cause));
  }

 private:
  // Returns whether every rank can call the next.
  bool link_ranks() {
    const auto cards = meeting_->exchange(watch_.card(), patience_.exchange);
    const Reply reply = watch_.link(cards);
    const int next_rank = (self().rank + 1) % self().size;
    const Card next = Card::decode(cards[next_rank]);
    const std::string problem =
        reply.answer ? ""
                     : fmt::format("{} cannot connect to {} at {}", self().host, next.host, next.address);
    auto heard = std::async(std::launch::async, [&] {
      return meeting_->exchange(problem, std::max<std::chrono::milliseconds>(patience_.exchange, 20s));
    });
    // A firewall refuses a call just as a dead rank does, but then the rank comes all the same.
    if (reply.ended && heard.wait_for(5s) == std::future_status::timeout) {
      watch_.fail(Trouble::kDeath, describe_death(name_ranks({{next_rank, next.host}})));
    }
    const auto problems = heard.get();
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

  // Exchanges reports until all ranks are done or one has failed. A rank joins a round when its work ends or
  // a pause has passed, so no exchange lasts long. Pauses grow, because PMIx keeps and resends every round.
  bool agree(const std::shared_future<std::string>& mine) {
    const auto ended = [&](auto within) { return mine.wait_for(within) == std::future_status::ready; };
    for (std::chrono::milliseconds pause = kFirstPause;; pause *= 2) {
      pause = std::min(pause, patience_.heartbeat);
      const auto reports = exchange(ended(pause) ? mine.get() : kWorking);
      if (std::ranges::count(reports, kDone) == self().size) return true;

      const auto first =
          std::ranges::find_if(reports, [](auto& report) { return report.starts_with(kFailed); });
      if (first == reports.end()) continue;
      agreed_to_fail_ = true;
      watch_.stand_down();
      if (first - reports.begin() == self().rank) {
        const std::string cause = first->substr(kFailed.size());
        print_error(std::ranges::count(reports, *first) == self().size ? cause : watch_.located(cause));
      }
      fail_on_termination();
      exchange({});  // the first rank to exit may get the others killed, so none leaves before the message
      if (!ended(0s)) std::_Exit(1);
      return false;
    }
  }

  std::unique_ptr<Meeting> meeting_;
  Patience patience_;
  Watch watch_;
  std::atomic<bool> agreed_to_fail_ = false;
};

}  // namespace

std::unique_ptr<Job> join_meeting(const std::function<std::unique_ptr<Meeting>()>& arrive,
                                  const Patience& patience) {
  try {
    auto meeting = arrive();
    return meeting ? std::make_unique<MeetingJob>(std::move(meeting), patience) : nullptr;
  } catch (const Error& failure) {
    print_error(fmt::format("on {}: {}", host_name(), failure.what()));
    throw JobFailed();
  }
}

}  // namespace strain
