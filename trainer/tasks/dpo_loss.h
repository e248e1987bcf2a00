// The losses of direct preference optimization, as TRL defines them.
#pragma once

#include <array>
#include <string_view>

#include "trainer/data/task_settings.h"
#include "trainer/models/loss.h"
#include "trainer/tasks/reference.h"

namespace strain {

inline constexpr std::array<std::string_view, 5> kDpoLossTypes{"sigmoid", "ipo", "hinge", "apo_zero", "sft"};

inline constexpr std::array kDpoMetrics{"rewards/chosen",  "rewards/rejected", "rewards/accuracies",
                                        "rewards/margins", "logps/chosen",     "logps/rejected"};

// Returns the settings with their defaults filled in, so that there is a weight for each loss type.
PairSettings with_default_losses(PairSettings settings);

// Returns the log-probabilities of each pair's chosen and rejected answer, as fp64 [pairs, 2].
at::Tensor answer_log_probabilities(const ModelOutput& output, Scope& scope);

// Returns the weighted sum of the losses, and adds kDpoMetrics to the named sums. An example's values must be
// its answers' lengths, and the step's count of labels must be that of the chosen answers.
Loss dpo_loss(const PairSettings& settings, const Reference& reference);

}  // namespace strain
