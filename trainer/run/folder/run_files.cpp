#include "trainer/run/folder/run_files.h"

#include "trainer/report/monitors.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {

RunFiles run_files_of(const TrainFlags& flags, const Settings& settings) {
  RunFiles run_files{.logs = files_of_monitors(flags.report, settings.monitors),
                     .data_patterns = flags.data.train_files};
  run_files.logs.insert(run_files.logs.end(), {kMetricsLog, kStartsLog, kTrainResults, kAllResults});
  if (flags.data.holds_out() && flags.data.may_evaluate)
    run_files.logs.insert(run_files.logs.end(), {kEvaluationLog, kEvaluationResults});

  std::vector<std::string>& patterns = run_files.data_patterns;
  patterns.insert(patterns.end(), flags.data.validation_files.begin(), flags.data.validation_files.end());
  for (const MixturePart& part : flags.data.mixture.parts) {
    if (part.dataset_name.empty()) patterns.insert(patterns.end(), part.files.begin(), part.files.end());
  }
  // A name that is not a path, such as that of a built-in chat format, clashes with nothing.
  run_files.inputs.assign(patterns.begin(), patterns.end());
  run_files.inputs.insert(run_files.inputs.end(),
                          {flags.engine.deepspeed, flags.model.chat_template, flags.recipe_file});
  std::error_code not_a_folder;
  for (const std::filesystem::path& file :
       std::filesystem::directory_iterator(flags.model.model_name_or_path, not_a_folder)) {
    if (is_model_file(file.filename().native())) run_files.inputs.push_back(file);
  }
  return run_files;
}

}  // namespace strain
