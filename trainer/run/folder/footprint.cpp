#include "trainer/run/folder/footprint.h"

#include "trainer/report/monitors.h"
#include "trainer/run/folder/folder_files.h"

namespace strain {

Footprint footprint_of(const TrainFlags& flags, const Settings& settings) {
  Footprint footprint{.logs = files_of_monitors(flags.report, settings.monitors),
                      .data_patterns = flags.data.train_files};
  footprint.logs.insert(footprint.logs.end(), {kMetricsLog, kStartsLog, kTrainResults, kAllResults});
  if (flags.data.holds_out() && flags.data.may_evaluate)
    footprint.logs.insert(footprint.logs.end(), {kEvaluationLog, kEvaluationResults});

  std::vector<std::string>& patterns = footprint.data_patterns;
  patterns.insert(patterns.end(), flags.data.validation_files.begin(), flags.data.validation_files.end());
  // A name that is not a path, such as that of a built-in chat format, clashes with nothing.
  footprint.inputs.assign(patterns.begin(), patterns.end());
  footprint.inputs.insert(footprint.inputs.end(), {flags.engine.deepspeed, flags.model.chat_template});
  std::error_code not_a_folder;
  for (const std::filesystem::path& file :
       std::filesystem::directory_iterator(flags.model.model_name_or_path, not_a_folder)) {
    if (is_model_file(file.filename().native())) footprint.inputs.push_back(file);
  }
  return footprint;
}

}  // namespace strain
