#include "trainer/report/slow_ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

namespace strain {
namespace {

constexpr double kSlowFactor = 1.2, kKeepingUpFactor = 1.1;
constexpr size_t kWindowSteps = 20;
constexpr double kWindowSeconds = 5;

// Two ranks had about as much work if neither had more than this many times the other's FLOPs.
constexpr double kSimilarWork = 1.1;

// With more ranks than this to compare with, an evenly spaced sample stands for them.
constexpr int64_t kMostPeers = 15;

struct TimedRank {
  int rank;
  double flops;
  double seconds_per_flop;
};

double quantile_of(std::vector<double>& values, size_t quarters) {
  const auto place = values.begin() + static_cast<int64_t>(values.size() * quarters / 4);
  std::ranges::nth_element(values, place);
  return *place;
}

std::vector<TimedRank> in_order_of_flops(std::span<const RankWork> work) {
  std::vector<TimedRank> timed;
  for (int rank = 0; rank < std::ssize(work); ++rank) {
    const auto [flops, seconds] = work[rank];
    if (flops > 0 && seconds > 0 && std::isfinite(flops + seconds))
      timed.push_back({rank, flops, seconds / flops});
  }
  std::ranges::stable_sort(timed, {}, &TimedRank::flops);
  return timed;
}

// Returns nothing if no other rank had about as much work.
std::optional<double> factor_over_peers(std::span<const TimedRank> timed, int64_t index) {
  const double flops = timed[index].flops;
  const auto place_of = [&](double bound) {
    return std::ranges::lower_bound(timed, bound, {}, &TimedRank::flops) - timed.begin();
  };
  const int64_t first = place_of(flops / kSimilarWork), others = place_of(flops * kSimilarWork) - first - 1;
  if (others < 1) return std::nullopt;
  std::vector<double> sample(std::min(others, kMostPeers));
  for (int64_t i = 0; i < std::ssize(sample); ++i) {
    const int64_t peer = first + i * others / std::ssize(sample);
    sample[i] = timed[peer < index ? peer : peer + 1].seconds_per_flop;
  }
  return timed[index].seconds_per_flop / quantile_of(sample, 2);
}

}  // namespace

std::vector<SlowRank> SlowRanks::add_step(std::span<const RankWork> work) {
  windows_.resize(std::max(windows_.size(), work.size()));
  const std::vector<TimedRank> timed = in_order_of_flops(work);
  std::vector<SlowRank> found;
  for (int64_t index = 0; index < std::ssize(timed); ++index) {
    const std::optional<double> factor = factor_over_peers(timed, index);
    if (!factor) continue;
    const int rank = timed[index].rank;
    Window& window = windows_[rank];
    window.factors.push_back(*factor);
    window.seconds += work[rank].seconds;
    if (window.factors.size() < kWindowSteps || window.seconds < kWindowSeconds) continue;

    const bool is_slow = quantile_of(window.factors, 1) >= kSlowFactor;
    const double median = quantile_of(window.factors, 2);
    if (is_slow && !window.is_reported)
      found.push_back({rank, median, static_cast<int>(window.factors.size())});
    window = {.is_reported = is_slow || (window.is_reported && median >= kKeepingUpFactor)};
  }
  std::ranges::sort(found, {}, &SlowRank::rank);
  return found;
}

std::string slow_rank_note(const SlowRank& slow, std::span<const std::string> hosts, int sharing_ranks) {
  const std::string doubt = sharing_ranks > 1 ? fmt::format(
                                                    "The {} ranks that share its sequences wait for each "
                                                    "other, so any of them may be the cause. ",
                                                    sharing_ranks)
                                              : "";
  return fmt::format(
      "rank {} on {} is slow: over {} steps, it took {:.2f} times as long as other ranks for the same work. "
      "{}Check the host for throttling and for other processes, or leave it out with --exclude.",
      slow.rank, hosts[slow.rank], slow.steps, slow.factor, doubt);
}

}  // namespace strain
