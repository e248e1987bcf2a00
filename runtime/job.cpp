#include "runtime/job.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "runtime/pmix/pmix_job.h"
#include "runtime/tcp/tcp_job.h"
#include "runtime/watchdog/watchdog.h"

namespace strain {
namespace {

constexpr size_t kMinSecretLength = 16;

class SingleRankJob final : public Job {
 public:
  explicit SingleRankJob(const Timeouts& timeouts) : timeouts_(timeouts) {}

  const Identity& self() const override { return self_; }
  const Timeouts& timeouts() const override { return timeouts_; }

  Watchdog& watchdog() override {
    std::call_once(watching_, [this] {
      watchdog_ = std::make_unique<Watchdog>(self_, timeouts_, [] {});
      watchdog_->start(true);
    });
    return *watchdog_;
  }

  std::vector<std::string> exchange(std::string_view mine) override { return {std::string(mine)}; }

  void together(const std::function<void()>& work) override {
    try {
      work();
    } catch (const std::exception& failure) {
      print_error(failure.what());
      throw JobFailed();
    }
  }

  [[noreturn]] void abort(std::string_view cause) override {
    print_error(cause);
    std::_Exit(1);
  }

 private:
  Identity self_{.host = host_name()};
  Timeouts timeouts_;
  std::once_flag watching_;  // most single-rank jobs never wait, and so need no watchdog thread
  std::unique_ptr<Watchdog> watchdog_;
};

std::string why_no_rendezvous(const Launch& launch) {
  if (launch.reused_task) {
    return "ranks can meet through PMIx only once in a task, and an earlier program has used this one. Give "
           "each command an srun or mpirun of its own.";
  }
  return fmt::format("{} started {} tasks{}", launch.launcher, launch.size,
                     built_with_pmix()
                         ? " without PMIx, through which ranks meet. " + launch.remedy
                         : ", but this strain was built without PMIx. Start them with srun --deepspeed, or "
                           "build it with -DSTRAIN_PMIX=ON.");
}

// Ends a task that has no way to reach the others. Only rank 0 prints. The others wait a little before they
// exit, because a launcher may kill all tasks as soon as one fails.
[[noreturn]] void refuse(const Launch& launch, const std::string& cause) {
  fail_on_termination();
  if (launch.rank == 0) {
    print_error(cause);
  } else {
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  throw JobFailed();
}

}  // namespace

Timeouts Timeouts::of(std::chrono::milliseconds deadline) {
  using namespace std::chrono_literals;
  constexpr Timeouts kDefaults;
  deadline =
      std::max<std::chrono::milliseconds>(deadline, 2s);  // a GPU's progress is checked only once a second
  return {.heartbeat = std::clamp<std::chrono::milliseconds>(deadline, 10s, kDefaults.heartbeat),
          .exchange = std::min(deadline, kDefaults.exchange),
          .collective = deadline,
          .connect = std::max<std::chrono::milliseconds>(deadline, 1min)};
}

std::unique_ptr<Job> join_job(const Timeouts& timeouts) {
  auto launch = launch_of_several();
  if (built_with_pmix() && pmix_offered()) {
    if (auto job = join_through_pmix(timeouts)) return job;
    if (!launch) launch.emplace();  // the launcher is unknown, so each task acts as rank 0 and prints
    launch->reused_task = true;
  }
  if (!launch) return std::make_unique<SingleRankJob>(timeouts);
  const auto place = rendezvous_address(*launch);
  if (!place) refuse(*launch, why_no_rendezvous(*launch));
  if (place->secret.size() < kMinSecretLength) {
    refuse(*launch,
           fmt::format(
               "ranks that meet at MASTER_ADDR need a STRAIN_SECRET of at least {} characters, which keeps "
               "other users out. Start them with srun --deepspeed or strainctl exec, or first run "
               "`export STRAIN_SECRET=$(openssl rand -hex 16)`.",
               kMinSecretLength));
  }
  return join_through_tcp(*launch, *place, timeouts);
}

std::unique_ptr<Job> single_rank_job() { return std::make_unique<SingleRankJob>(Timeouts{}); }

void print_error(std::string_view cause) {
  write_error_line(cause);
  tell_plugin_of_error(cause);
}

void fail_on_termination() {
  std::signal(SIGTERM, [](int) { std::_Exit(1); });
}

}  // namespace strain
