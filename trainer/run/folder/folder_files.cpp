#include "trainer/run/folder/folder_files.h"

#include <fnmatch.h>

#include <algorithm>

#include "trainer/formats/peft.h"
#include "trainer/io/input_file.h"
#include "trainer/pretrained/other_weights.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

struct LogForm {
  std::string_view name;
  std::string_view start;
};

constexpr std::string_view kResultsStart = "{\n    \"epoch\":";

constexpr std::array kLogForms = std::to_array<LogForm>({
    {kMetricsLog, R"({"step":)"},
    {kEvaluationLog, R"({"step":)"},
    {kStartsLog, R"({"format":)"},
    {kTrainResults, kResultsStart},
    {kEvaluationResults, kResultsStart},
    {kAllResults, kResultsStart},
    {"metrics.csv", "step,"},
    {"eval.csv", "step,"},
    {"report.json", "{\n  \"format\":"},
    {"wandb.log", ""},
});

template <size_t N>
bool matches_any(const std::array<const char*, N>& patterns, std::string_view name) {
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, std::string(name).c_str(), 0) == 0; });
}

}  // namespace

const char* final_weights_name(const ModelAssets& model_assets) {
  return model_assets.contains(kAdapterConfigFile) ? kAdapterWeightsFile : kWeightsFile;
}

bool is_final_weights(std::string_view name) { return name == kWeightsFile || name == kAdapterWeightsFile; }

bool holds_final_weights(const fs::path& folder) {
  return is_present(folder / kWeightsFile) || is_present(folder / kAdapterWeightsFile);
}

bool is_weights_file(std::string_view name) {
  return matches_any(
      std::array{kWeightsFile, kWeightsIndexFile, "model-*-of-*.safetensors", kTorchWeightsFile,
                 kTorchWeightsIndexFile, "pytorch_model-*-of-*.bin", kAdapterConfigFile, kAdapterWeightsFile,
                 kTorchAdapterWeightsFile, kOtherWeightsFile},
      name);
}

bool is_model_file(std::string_view name) {
  return is_weights_file(name) || matches_any(kTokenizerFiles, name) ||
         matches_any(std::array{"config.json", "generation_config.json", "chat_template.json",
                                "additional_chat_templates", kTrainedConfigFile, kBaseModelFile},
                     name);
}

bool is_log_name(std::string_view name) { return std::ranges::count(kLogForms, name, &LogForm::name) > 0; }

bool reads_as_log(const fs::path& file) {
  const auto* form = std::ranges::find(kLogForms, file.filename().native(), &LogForm::name);
  if (form == kLogForms.end() || !fs::is_regular_file(fs::symlink_status(file))) return false;
  const std::string head = InputFile(file, "the log").read(4096);
  // transformers' scripts write results under the same names, but only theirs have this key.
  if (head.find("\"eval_steps_per_second\"") != std::string::npos) return false;
  // A crash can cut the first line short, or leave zeros in its place.
  const std::string_view written = std::string_view(head).substr(0, head.find('\0'));
  return written.starts_with(form->start) || form->start.starts_with(written);
}

}  // namespace strain
