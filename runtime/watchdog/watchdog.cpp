#include "runtime/watchdog/watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <future>

#include "runtime/launcher.h"
#include "runtime/tcp/route.h"

namespace strain {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using tcp::Message;

constexpr milliseconds kTick = 250ms;
constexpr milliseconds kReplyTimeout = 3s;

// When all ranks hit the same problem, this delay lets the lowest send its queries first. The others then
// have no need to send theirs.
milliseconds stagger_delay(int rank) { return milliseconds(std::lround(50 * std::sqrt(rank))); }

// Returns the address to listen on. Ranks on one host need only loopback. Otherwise the network that leads to
// rank 0 or to srun is the most likely to connect all the ranks.
std::string own_address(const Identity& self) {
  return self.local_size == self.size ? "127.0.0.1" : tcp::own_address_towards(hosts_reachable_by_all());
}

}  // namespace

Watchdog::Watchdog(const Identity& self, const Timeouts& timeouts, std::function<void()> end_job)
    : self_(self), timeouts_(timeouts), end_job_(std::move(end_job)), election_(self.rank) {
  if (self.size == 1) return;
  server_.emplace(self.host, own_address(self),
                  QueryServer::Handlers{std::bind_front(&Watchdog::answer, this),
                                        std::bind_front(&Watchdog::on_link_closed, this)});
}

// NOLINTNEXTLINE(bugprone-exception-escape): a status is far below the size that framed() refuses
Watchdog::~Watchdog() {
  if (link_) link_->send(Message{Message::kGoodbye, status().encoded()}.framed());
}

std::string Watchdog::endpoint() const { return server_ ? server_->endpoint().encoded() : ""; }

QueryReply Watchdog::link(const std::vector<std::string>& endpoints) {
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::transform(endpoints, std::back_inserter(endpoints_), Endpoint::decode);
    silent_.resize(endpoints.size());
  }
  const Endpoint next = Endpoint::decode(endpoints.at((self_.rank + 1) % self_.size));
  QueryReply reply =
      std::move(query_ranks({next}, {Message::kLink, name_ranks({{self_.rank, self_.host}})}, 10s).front());
  link_ = std::exchange(reply.connection, std::nullopt);
  return reply;
}

void Watchdog::start(bool all_linked) {
  all_linked_ = all_linked;
  timer_thread_ = std::jthread([this](const std::stop_token& stop) { run_timers(stop); });
}

std::string Watchdog::with_rank_and_host(std::string_view cause) const {
  return self_.size == 1 ? std::string(cause)
                         : fmt::format("rank {} on {}: {}", self_.rank, self_.host, cause);
}

std::string Watchdog::answer(const Message& query) {
  if (query.kind == Message::kAbort) std::_Exit(1);
  if (query.kind == Message::kClaim) {
    election_.consider(FailureClaim::decode(query.body));
    const auto mine = election_.own_claim();
    return mine ? mine->encoded() : "";
  }
  if (query.kind == Message::kStatusQuery && query.body != std::to_string(self_.rank))
    polled_by_other_ = true;
  return status().encoded();
}

void Watchdog::on_link_closed(const std::string& name, const std::optional<std::string>& goodbye) {
  if (const auto status = RankStatus::decode(goodbye.value_or(""))) {
    const std::scoped_lock lock(mutex_);
    exited_ = {name, *status};
  } else if (!exits_expected_ && !death_reporter_.joinable()) {
    death_reporter_ = std::jthread([this, name] { fail(FailureKind::kRankDied, describe_death(name)); });
  }
}

// Time is counted in ticks, so that the time for which Slurm suspends the job does not count as waiting.
void Watchdog::run_timers(const std::stop_token& stop) {
  std::array<Timer, kOperationKinds> timers;
  Timer gpu_timer;
  std::mutex mutex;
  std::condition_variable_any stopping;
  std::unique_lock lock(mutex);
  while (!stopping.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
    // Another rank is already checking on the job and will do so again in time, so this rank restarts its
    // timers.
    if (polled_by_other_.exchange(false)) {
      for (Timer& timer : timers) timer.waited = -kReplyTimeout;
    }
    for (const OperationKind kind : {kExchanges, kCollectives}) check(kind, timers[kind]);
    check_gpu(gpu_timer);
  }
}

void Watchdog::check(OperationKind kind, Timer& timer) {
  const OperationCounter::Wait wait = counter(kind).wait();
  timer.waited += kTick;
  if (wait != timer.wait) timer = {wait};
  if (wait.operation == nullptr) return;
  std::unique_lock lock(mutex_);
  const std::optional<ExitedRank> exited = exited_;
  lock.unlock();
  if (exited && exited->status.joined[kind] < wait.number) {
    fail(FailureKind::kPrimary,
         fmt::format("{} has ended early, without joining {}.", exited->name, wait.operation->name));
  }

  milliseconds limit = kind == kExchanges ? timeouts_.exchange : timeouts_.collective;
  // If busy ranks cannot be queried, only their heartbeats show that they are alive, so allow for one more.
  if (!all_linked_ && self_.size > 1 && kind == kExchanges) limit += timeouts_.heartbeat;
  if (timer.waited < limit + stagger_delay(self_.rank)) return;

  const std::vector<PolledRank> ranks = poll_ranks(std::clamp<milliseconds>(limit / 20, kReplyTimeout, 30s));
  const Overdue overdue{*wait.operation, kind,
                        first_unfinished(kind, wait.number, counter(kind).joined(), ranks), limit};
  const auto since_busy = since_anyone_was_busy(ranks);
  if (counter(kind).wait() != wait) return;
  if (since_busy && *since_busy < limit) {
    timer.waited = *since_busy;
  } else if (!wait.operation->connects || !all_have_joined(overdue, ranks)) {
    fail(FailureKind::kPrimary, describe_hang(overdue, ranks));
  } else if ((timer.connecting += limit) >= timeouts_.connect) {
    fail(FailureKind::kPrimary,
         describe_hang({*wait.operation, kind, overdue.number, timer.connecting}, ranks));
  } else {
    timer.waited = 0ms;
  }
}

// The GPU's timer does not run while a collective is pending. The GPU may be waiting for that collective,
// which has its own timeout.
void Watchdog::check_gpu(Timer& timer) {
  const OperationCounter::Wait wait = gpu_.wait();
  timer.waited += kTick;
  if (wait != timer.wait || counter(kCollectives).wait().operation != nullptr) timer = {wait};
  if (wait.operation == nullptr) return;
  // Set-up can keep the driver busy for a long time, for example when it pins memory. So a busy rank gets at
  // least the default timeout.
  const milliseconds longest = std::max(timeouts_.collective, Timeouts{}.collective);
  const milliseconds limit = status().since_busy < timeouts_.collective ? longest : timeouts_.collective;
  if (timer.waited >= limit)
    fail(FailureKind::kPrimary, with_rank_and_host(describe_stall(*wait.operation, limit)));
}

// Asks every rank for its status. The result is empty if the ranks cannot connect to each other.
std::vector<PolledRank> Watchdog::poll_ranks(milliseconds timeout) {
  if (self_.size == 1) return {{self_.host, status()}};
  if (!all_linked_) return {};
  const std::vector<QueryReply> replies =
      query_ranks(endpoints_, {Message::kStatusQuery, std::to_string(self_.rank)}, timeout);
  std::vector<PolledRank> ranks;
  const std::scoped_lock lock(mutex_);
  for (size_t rank = 0; rank < replies.size(); ++rank) {
    const QueryReply& reply = replies[rank];
    ranks.push_back({endpoints_[rank].host, RankStatus::decode(reply.answer.value_or("")), reply.ended});
    silent_[rank] = !reply.answer && !reply.ended;
  }
  return ranks;
}

// Returns the endpoints by rank. This rank's own is blank, and so are those of the ranks that did not answer
// the last status query.
std::vector<Endpoint> Watchdog::reachable() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Endpoint> endpoints = endpoints_;
  for (size_t rank = 0; rank < endpoints.size(); ++rank) {
    if (silent_[rank] || std::cmp_equal(rank, self_.rank)) endpoints[rank] = {};
  }
  return endpoints;
}

// Returns when this rank should print. If it loses the election, the winner normally ends it before then.
void Watchdog::hold_election(FailureKind kind) {
  if (kind == FailureKind::kRankDied) {
    // This gives the launcher and the plugin time to notice the death first. It must be short, because
    // Slurm's PMIx may kill the step one second after the death.
    std::this_thread::sleep_for(500ms);
  } else {
    const milliseconds delay =
        all_linked_ ? stagger_delay(self_.rank) : 300ms * std::bit_width(static_cast<unsigned>(self_.rank));
    // A secondary failure waits longer, to give its cause time to be reported.
    std::this_thread::sleep_for(kind == FailureKind::kSecondary ? delay + 1s : delay);
  }
  if (!all_linked_) return;
  if (const auto claim = election_.own_claim(); claim && !election_.lost()) {
    const std::vector<QueryReply> replies =
        query_ranks(reachable(), {Message::kClaim, claim->encoded()}, kReplyTimeout);
    for (const QueryReply& reply : replies)
      election_.consider(FailureClaim::decode(reply.answer.value_or("")));
    // If the network is split, a rank on the other side may be about to print. The side with the lower ranks
    // goes first.
    const auto silent = [](const QueryReply& reply) { return !reply.answer && !reply.ended; };
    if (std::any_of(replies.begin(), replies.begin() + self_.rank, silent)) std::this_thread::sleep_for(3s);
  }
  // The winner will end this rank during this sleep. If the winner is stuck too, this rank prints after all.
  if (election_.lost()) std::this_thread::sleep_for(15s);
}

void Watchdog::fail(FailureKind kind, std::string message) {
  election_.claim(kind, std::move(message));
  while (failing_.exchange(true)) std::this_thread::sleep_for(1h);
  if (self_.size > 1) hold_election(kind);
  // Only the plugin knows which signal killed a rank. It is not told that a death has been explained, so that
  // it prints its own message too.
  const auto claim = election_.own_claim();
  (claim && claim->kind == FailureKind::kRankDied ? write_error_line : print_error)(election_.message());
  if (self_.size > 1) {
    // Only the launcher can end a stopped rank. It may be unreachable, so the ranks are also told directly.
    std::packaged_task<void()> request(end_job_);
    const auto answered = request.get_future();
    std::thread(std::move(request)).detach();
    answered.wait_for(2s);
    query_ranks(reachable(), {Message::kAbort}, kReplyTimeout);
  }
  std::_Exit(1);
}

}  // namespace strain
