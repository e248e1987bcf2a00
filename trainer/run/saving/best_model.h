// Follows the metric of --metric_for_best_model: which checkpoint is the best, and when to stop early.
#pragma once

#include "trainer/checkpoint/manifest.h"
#include "trainer/config/checkpoint_flags.h"
#include "trainer/run/timeline.h"

namespace strain {

// Returns a text such as "the lowest loss".
std::string describe_criterion(const BestModelFlags& flags);

// Returns the flags' metric among the scores. Throws if there is none of that name.
double metric_of(const Scores& scores, const BestModelFlags& flags);

// Counts an evaluation, and returns whether it is the best so far. The one before the first step does not
// count, as in transformers, and neither does one that a resumed run repeats. `has_checkpoint` says whether
// its step has a checkpoint, or will get one if it is the best.
bool judge_evaluation(BestSoFar& best, const Evaluation& evaluation, const BestModelFlags& flags,
                      bool has_checkpoint);

bool is_out_of_patience(const std::optional<BestSoFar>& best, const BestModelFlags& flags);

// Returns whether the run was out of patience at this checkpoint, given that it has ended there.
bool has_stopped_early(const RunState& saved, const BestModelFlags& flags, const Timeline& timeline);

// Returns what a run must not change when it resumes.
std::vector<ComparedSetting> settings_of_best_model(const BestModelFlags& flags);

}  // namespace strain
