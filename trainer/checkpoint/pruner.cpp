#include "trainer/checkpoint/pruner.h"

#include <algorithm>

#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/housekeeping.h"

namespace strain {

Pruner::Pruner(std::filesystem::path output, int64_t limit, const std::set<int64_t>& spared)
    : output_(std::move(output)), limit_(limit) {
  for (const int64_t step : spared) counts_[step] = false;
}

void Pruner::prune(int64_t step, std::optional<int64_t> best_step) {
  if (!is_checkpoint(output_ / checkpoint_name(step))) return;
  std::vector<int64_t> older;
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator(output_)) {
    if (const auto each = step_in_name(entry.filename().native()); each && *each < step)
      older.push_back(*each);
  }
  if (std::ssize(older) < limit_) return;
  std::erase_if(older, [&](int64_t each) { return !counts(each); });
  const bool has_older_best = best_step && std::erase(older, *best_step) > 0;
  const int64_t room = std::max<int64_t>(0, limit_ - (has_older_best ? 2 : 1));
  std::ranges::sort(older, std::greater());
  for (; std::ssize(older) > room; older.pop_back()) {
    remove_checkpoint(output_ / checkpoint_name(older.back()));
    counts_[older.back()] = false;  // any files that remain are the user's
  }
}

bool Pruner::counts(int64_t step) {
  const auto [known, is_new] = counts_.try_emplace(step);
  if (is_new) known->second = is_removable(output_ / checkpoint_name(step));
  return known->second;
}

}  // namespace strain
