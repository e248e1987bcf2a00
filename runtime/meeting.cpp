#include "runtime/meeting.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <future>
#include <thread>

#include "runtime/error.h"
#include "runtime/launcher.h"

namespace strain {
namespace {

using namespace std::chrono_literals;

// What a rank says of its work in each round of together(). The cause follows kFailed.
constexpr std::string_view kWorking = "w";
constexpr std::string_view kDone = "d";
constexpr std::string_view kFailed = "f";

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
      : meeting_(std::move(meeting)), patience_(patience) {}

  const Identity& self() const override { return meeting_->self(); }
  const Patience& patience() const override { return patience_; }

  std::vector<std::string> exchange(std::string_view mine) override {
    try {
      return meeting_->exchange(mine, patience_.exchange);
    } catch (const Error& failure) {
      abort(failure.what());
    }
  }

  void together(const std::function<void()>& work) override {
    std::promise<std::string> report;
    auto succeeded =
        std::async(std::launch::async, [this, mine = report.get_future().share()] { return agree(mine); });
    report.set_value(attempt(work));
    if (!succeeded.get()) throw JobFailed();
  }

  [[noreturn]] void abort(std::string_view cause) override {
    // Where all ranks meet the same trouble, the lowest ends the others before they repeat it.
    std::this_thread::sleep_for(300ms * std::bit_width(static_cast<unsigned>(self().rank)));
    print_error(self().size == 1 ? std::string(cause) : located(cause));
    if (self().size > 1) {
      // The call blocks until the server answers, which a broken one never does.
      std::packaged_task<void()> request([this] { meeting_->abort(); });
      const auto answered = request.get_future();
      std::thread(std::move(request)).detach();
      answered.wait_for(5s);
    }
    std::_Exit(1);
  }

 private:
  std::string located(std::string_view cause) const {
    return fmt::format("rank {} on {}: {}", self().rank, self().host, cause);
  }

  // Exchanges reports until all ranks are done or one has failed. A rank joins a round when its work ends or
  // a pause has passed, so no exchange lasts long. Pauses grow, because PMIx keeps and resends every round.
  bool agree(const std::shared_future<std::string>& mine) {
    const auto ended = [&](auto within) { return mine.wait_for(within) == std::future_status::ready; };
    for (std::chrono::milliseconds pause = 5s;; pause *= 2) {
      pause = std::min(pause, patience_.heartbeat);
      const auto reports = exchange(ended(pause) ? mine.get() : kWorking);
      if (std::ranges::count(reports, kDone) == self().size) return true;

      const auto first =
          std::ranges::find_if(reports, [](auto& report) { return report.starts_with(kFailed); });
      if (first == reports.end()) continue;
      if (first - reports.begin() == self().rank) {
        const std::string cause = first->substr(kFailed.size());
        print_error(std::ranges::count(reports, *first) == self().size ? cause : located(cause));
      }
      fail_on_termination();
      exchange({});  // the first rank to exit may get the others killed, so none leaves before the message
      if (!ended(0s)) std::_Exit(1);
      return false;
    }
  }

  std::unique_ptr<Meeting> meeting_;
  Patience patience_;
};

}  // namespace

std::unique_ptr<Job> join_meeting(const std::function<std::unique_ptr<Meeting>()>& arrive,
                                  const Patience& patience) {
  try {
    return std::make_unique<MeetingJob>(arrive(), patience);
  } catch (const Error& failure) {
    print_error(fmt::format("on {}: {}", host_name(), failure.what()));
    throw JobFailed();
  }
}

}  // namespace strain
