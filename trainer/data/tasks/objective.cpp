#include "trainer/data/tasks/objective.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

// The independent streams of one key.
enum Stream : uint64_t { kCount, kChoice, kTreatment, kReplacement };

}  // namespace

Objective::Objective(const Recipe& recipe, const Tokenizer& tokenizer)
    : task_(recipe.task.value()),
      mask_rate_(recipe.mlm_probability),
      vocabulary_size_(tokenizer.vocabulary_size()),
      frame_(tokenizer.ids_before()) {
  frame_.insert(frame_.end(), tokenizer.ids_after().begin(), tokenizer.ids_after().end());
  if (task_ != Task::kMlm) return;
  const std::optional<int32_t> mask_id = tokenizer.roles().mask;
  if (!mask_id) {
    throw Error(
        "--task mlm needs a mask token, and the tokenizer has none. Give BERT's kind with --tokenizer_name.");
  }
  mask_id_ = *mask_id;
}

int64_t Objective::candidates(const Example& stored) const {
  if (task_ == Task::kMlm)
    return std::ranges::count_if(stored.source, [&](int32_t id) { return is_maskable(id); });
  if (task_ == Task::kClm) return std::max<int64_t>(std::ssize(stored.source) - 1, 0);
  return std::ssize(stored.target) + std::ssize(stored.labels) - std::ranges::count(stored.labels, kNoLabel);
}

// Rounding at random keeps each token's chance at the rate, as a coin for each would, yet needs no tokens.
int64_t Objective::label_count(int64_t candidates, uint64_t key) const {
  if (task_ != Task::kMlm) return candidates;
  const double uniform = static_cast<double>(derive(key, kCount) >> 11) * 0x1p-53;
  const auto rounded = static_cast<int64_t>(mask_rate_ * static_cast<double>(candidates) + uniform);
  return std::min(std::max<int64_t>(rounded, 1), candidates);
}

void Objective::add_labels(Example& stored, uint64_t key) const {
  if (task_ == Task::kMlm) mask(stored, key);
  if (task_ != Task::kClm) return;
  stored.labels.assign(stored.source.begin() + 1, stored.source.end());
  stored.labels.push_back(kNoLabel);
}

bool Objective::is_maskable(int32_t id) const { return std::ranges::find(frame_, id) == frame_.end(); }

// Knuth's selection sampling. Of the chosen tokens, 80% are masked, 10% replaced and 10% kept.
void Objective::mask(Example& stored, uint64_t key) const {
  int64_t left = candidates(stored);
  int64_t wanted = label_count(left, key);
  stored.labels.assign(stored.source.size(), kNoLabel);
  for (size_t at = 0; wanted > 0; ++at) {
    const auto below = [&](Stream stream, int64_t bound) {
      return static_cast<int64_t>(derive(derive(key, stream), at) % bound);
    };
    int32_t& id = stored.source[at];
    if (!is_maskable(id) || below(kChoice, left--) >= wanted) continue;
    --wanted;
    stored.labels[at] = id;
    const int64_t tenth = below(kTreatment, 10);
    if (tenth < 8) id = mask_id_;
    if (tenth == 8) id = static_cast<int32_t>(below(kReplacement, vocabulary_size_));
  }
}

}  // namespace strain
