#include "trainer/run/resume.h"

#include <fmt/ranges.h>

#include "trainer/report/console.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

// Explains why the same files and flags may give other examples than they did in the first release.
std::string changed_data_rules(const Recipe& recipe) {
  std::vector<std::string> rules = task_of(recipe)->changes_since_first_release(recipe);
  rules.insert(rules.end(), {"tokenizes as AutoTokenizer does", "and holds out a share of every file"});
  return fmt::format("since that checkpoint was written, strain {}", fmt::join(rules, ", "));
}

}  // namespace

Changes changes_since(const RunState& saved, const std::vector<ComparedSetting>& compared_inputs,
                      const Settings& settings, const Recipe& recipe) {
  Changes changes;
  for (const auto& [name, was, is] :
       differences(saved.compared_settings,
                   joined(compared_inputs, settings_of_training(settings, saved.total_steps)))) {
    changes.descriptions.push_back(fmt::format("{} was {}, and is now {}", name, was, is));
    if (name == kPrecision) changes.has_new_precision = true;
    if (name == kTrainingData && saved.data_rules < kDataRules)
      changes.descriptions.push_back(changed_data_rules(recipe));
  }
  return changes;
}

void require_optimizer_state(Job& job, const Checkpoint& checkpoint) {
  job.together([&] {
    const auto is_moment = [](const StoredFile& file) {
      return file.name.starts_with(std::string(kOptimizerFolder) + '/');
    };
    if (std::ranges::any_of(checkpoint.manifest.files, is_moment)) return;
    throw Error(
        "{}: it was saved with --save_only_model, so the run cannot resume from it. To train on from its "
        "weights, "
        "give it as --model_name_or_path, with another --output_dir.",
        checkpoint.folder.string());
  });
}

void accept_or_refuse(Job& job, const Checkpoint& checkpoint, const Changes& changes, int64_t total_steps,
                      bool is_accepted) {
  job.together([&] {
    if (changes.descriptions.empty() || is_accepted) return;
    throw Error(
        "{}: the run has changed since this checkpoint: {}. Undo that, or give --accept_changes to resume "
        "regardless, or another --output_dir.",
        checkpoint.folder.string(), fmt::join(changes.descriptions, "; "));
  });
  const Console console(job);
  console.notes(changes.descriptions);
  if (const int64_t saved_steps = checkpoint.manifest.run.total_steps; saved_steps != total_steps) {
    console.note(
        fmt::format("the run had {} steps in all, and now has {}; the learning rate follows the new length",
                    saved_steps, total_steps));
  }
}

}  // namespace strain
