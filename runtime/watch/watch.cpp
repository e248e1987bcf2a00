#include "runtime/watch/watch.h"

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
constexpr milliseconds kAnswerLimit = 3s;

// Where all ranks meet the same trouble, the lower ones call first, and the others then need not.
milliseconds turn_of(int rank) { return milliseconds(std::lround(50 * std::sqrt(rank))); }

// On one host the ranks need no network. Otherwise the likeliest to join them is the one that leads to rank 0
// or to srun.
std::string own_address(const Identity& self) {
  return self.local_size == self.size ? "127.0.0.1" : tcp::own_address_towards(hosts_that_all_reach());
}

}  // namespace

Watch::Watch(const Identity& self, const Patience& patience, std::function<void()> end_job)
    : self_(self), patience_(patience), end_job_(std::move(end_job)), floor_(self.rank) {
  if (self.size == 1) return;
  switchboard_.emplace(self.host, own_address(self),
                       Switchboard::Handlers{std::bind_front(&Watch::answer, this),
                                             std::bind_front(&Watch::note_parting, this)});
}

// NOLINTNEXTLINE(bugprone-exception-escape): a standing is far below the size that framed() refuses
Watch::~Watch() {
  if (link_) link_->send(Message{Message::kFarewell, standing().encoded()}.framed());
}

std::string Watch::card() const { return switchboard_ ? switchboard_->card().encoded() : ""; }

Reply Watch::link(const std::vector<std::string>& cards) {
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::transform(cards, std::back_inserter(cards_), Card::decode);
    silent_.resize(cards.size());
  }
  const Card next = Card::decode(cards.at((self_.rank + 1) % self_.size));
  Reply reply =
      std::move(call({next}, {Message::kLink, name_ranks({{self_.rank, self_.host}})}, 10s).front());
  link_ = std::exchange(reply.connection, std::nullopt);
  return reply;
}

void Watch::start(bool all_linked) {
  all_linked_ = all_linked;
  timekeeper_ = std::jthread([this](const std::stop_token& stop) { keep_time(stop); });
}

std::string Watch::located(std::string_view cause) const {
  return self_.size == 1 ? std::string(cause)
                         : fmt::format("rank {} on {}: {}", self_.rank, self_.host, cause);
}

std::string Watch::answer(const Message& question) {
  if (question.kind == Message::kAbort) std::_Exit(1);
  if (question.kind == Message::kClaim) {
    floor_.consider(Claim::decode(question.body));
    const auto mine = floor_.own_claim();
    return mine ? mine->encoded() : "";
  }
  if (question.kind == Message::kInquiry && question.body != std::to_string(self_.rank))
    heard_inquiry_ = true;
  return standing().encoded();
}

void Watch::note_parting(const std::string& name, const std::optional<std::string>& farewell) {
  if (const auto standing = Standing::decode(farewell.value_or(""))) {
    const std::scoped_lock lock(mutex_);
    leaver_ = {name, *standing};
  } else if (!standing_down_ && !mourner_.joinable()) {
    mourner_ = std::jthread([this, name] { fail(Trouble::kDeath, describe_death(name)); });
  }
}

// Time is counted in ticks, so that a job that Slurm suspends has not been waiting meanwhile.
void Watch::keep_time(const std::stop_token& stop) {
  std::array<Timer, kLaneCount> timers;
  Timer gpu_timer;
  std::mutex mutex;
  std::condition_variable_any stopping;
  std::unique_lock lock(mutex);
  while (!stopping.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
    // The rank that has just called will call again in time.
    if (heard_inquiry_.exchange(false)) {
      for (Timer& timer : timers) timer.waited = -kAnswerLimit;
    }
    for (const LaneName name : {kExchanges, kCollectives}) check(name, timers[name]);
    check_gpu(gpu_timer);
  }
}

void Watch::check(LaneName name, Timer& timer) {
  const Lane::Wait wait = lane(name).wait();
  timer.waited += kTick;
  if (wait != timer.wait) timer = {wait};
  if (wait.operation == nullptr) return;
  std::unique_lock lock(mutex_);
  const std::optional<Leaver> leaver = leaver_;
  lock.unlock();
  if (leaver && leaver->standing.joined[name] < wait.number) {
    fail(Trouble::kOwn,
         fmt::format("{} has ended early, without joining {}.", leaver->name, wait.operation->name));
  }

  milliseconds limit = name == kExchanges ? patience_.exchange : patience_.collective;
  // Ranks at work that cannot be called show themselves only by their heartbeats.
  if (!all_linked_ && self_.size > 1 && name == kExchanges) limit += patience_.heartbeat;
  if (timer.waited < limit + turn_of(self_.rank)) return;

  const std::vector<Presence> ranks = inquire(std::clamp<milliseconds>(limit / 20, kAnswerLimit, 30s));
  const Overdue overdue{*wait.operation, name,
                        first_unfinished(name, wait.number, lane(name).joined(), ranks), limit};
  const auto since_busy = since_anyone_was_busy(ranks);
  if (lane(name).wait() != wait) return;
  if (since_busy && *since_busy < limit) {
    timer.waited = *since_busy;
  } else if (!wait.operation->connects || !all_have_joined(overdue, ranks)) {
    fail(Trouble::kOwn, describe_hang(overdue, ranks));
  } else if ((timer.connecting += limit) >= patience_.connect) {
    fail(Trouble::kOwn, describe_hang({*wait.operation, name, overdue.number, timer.connecting}, ranks));
  } else {
    timer.waited = 0ms;
  }
}

// A pending collective has its own deadline, and the GPU may be waiting for it.
void Watch::check_gpu(Timer& timer) {
  const Lane::Wait wait = gpu_.wait();
  timer.waited += kTick;
  if (wait != timer.wait || lane(kCollectives).wait().operation != nullptr) timer = {wait};
  if (wait.operation == nullptr) return;
  // Set-up may keep the driver busy for long, as when it pins memory, so a short deadline does not apply to
  // it.
  const milliseconds longest = std::max(patience_.collective, Patience{}.collective);
  const milliseconds limit = standing().since_busy < patience_.collective ? longest : patience_.collective;
  if (timer.waited >= limit) fail(Trouble::kOwn, located(describe_stall(*wait.operation, limit)));
}

// Empty if the ranks cannot be called.
std::vector<Presence> Watch::inquire(milliseconds patience) {
  if (self_.size == 1) return {{self_.host, standing()}};
  if (!all_linked_) return {};
  const std::vector<Reply> replies = call(cards_, {Message::kInquiry, std::to_string(self_.rank)}, patience);
  std::vector<Presence> ranks;
  const std::scoped_lock lock(mutex_);
  for (size_t rank = 0; rank < replies.size(); ++rank) {
    const Reply& reply = replies[rank];
    ranks.push_back({cards_[rank].host, Standing::decode(reply.answer.value_or("")), reply.ended});
    silent_[rank] = !reply.answer && !reply.ended;
  }
  return ranks;
}

// By rank; those not worth calling again have no address.
std::vector<Card> Watch::reachable() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Card> cards = cards_;
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    if (silent_[rank] || std::cmp_equal(rank, self_.rank)) cards[rank] = {};
  }
  return cards;
}

void Watch::wait_for_the_floor(Trouble trouble) {
  if (trouble == Trouble::kDeath) {
    // Time for the launcher and the plugin to hear of it first. Slurm's PMIx may kill the step a second after
    // it.
    std::this_thread::sleep_for(500ms);
  } else {
    const milliseconds turn =
        all_linked_ ? turn_of(self_.rank) : 300ms * std::bit_width(static_cast<unsigned>(self_.rank));
    // A consequence waits for its cause to show.
    std::this_thread::sleep_for(trouble == Trouble::kConsequence ? turn + 1s : turn);
  }
  if (!all_linked_) return;
  if (const auto claim = floor_.own_claim(); claim && !floor_.yielded()) {
    const std::vector<Reply> replies = call(reachable(), {Message::kClaim, claim->encoded()}, kAnswerLimit);
    for (const Reply& reply : replies) floor_.consider(Claim::decode(reply.answer.value_or("")));
    // Beyond a cut link another rank may be about to speak, and the lower side goes first.
    const auto silent = [](const Reply& reply) { return !reply.answer && !reply.ended; };
    if (std::any_of(replies.begin(), replies.begin() + self_.rank, silent)) std::this_thread::sleep_for(3s);
  }
  // Long enough for the speaker to end this rank, unless it is stuck itself.
  if (floor_.yielded()) std::this_thread::sleep_for(15s);
}

void Watch::fail(Trouble trouble, std::string message) {
  floor_.claim(trouble, std::move(message));
  while (failing_.exchange(true)) std::this_thread::sleep_for(1h);
  if (self_.size > 1) wait_for_the_floor(trouble);
  // Only the plugin knows the signal that killed a rank, so of a death it has its say too.
  const auto claim = floor_.own_claim();
  (claim && claim->trouble == Trouble::kDeath ? write_error_line : print_error)(floor_.message());
  if (self_.size > 1) {
    // Only the launcher can end a stopped rank, but it may be out of reach.
    std::packaged_task<void()> request(end_job_);
    const auto answered = request.get_future();
    std::thread(std::move(request)).detach();
    answered.wait_for(2s);
    call(reachable(), {Message::kAbort}, kAnswerLimit);
  }
  std::_Exit(1);
}

}  // namespace strain
