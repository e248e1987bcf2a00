#include "trainer/cli/output_folder.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/error.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::ordered_json;

constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kEvaluations = "eval.jsonl";
constexpr const char* kStarts = "runs.jsonl";
constexpr const char* kResults = "train_results.json";
constexpr const char* kWeights = "model.safetensors";

// Left over from another model, any of these would be read as part of the new one.
constexpr std::array kCompanions{"generation_config.json", "tokenizer.json",          "tokenizer_config.json",
                                 "spiece.model",           "special_tokens_map.json", "added_tokens.json"};

}  // namespace

void OutputFolder::check(const fs::path& folder, bool overwrite) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error("{}: cannot make the output folder: {}. Give another --output_dir.", folder.string(),
                error.message());
  }
  for (const char* name : {kWeights, "model.safetensors.index.json", "pytorch_model.bin", kMetrics}) {
    if (overwrite || !fs::exists(folder / name)) continue;
    throw Error(
        "{}: the output folder already holds {}. Give another --output_dir, or --overwrite_output_dir to "
        "replace what is there.",
        folder.string(), name);
  }
  const fs::path probe = folder / ".strain-write-check";
  write_file(probe, "");
  fs::remove(probe);
}

OutputFolder::OutputFolder(fs::path folder) : folder_(std::move(folder)) {
  write_file(folder_ / kMetrics, "");
  fs::remove(folder_ / kEvaluations);
  fs::remove(folder_ / kResults);
}

void OutputFolder::log_start(const std::string& record) const { append(kStarts, record); }

void OutputFolder::log_step(const StepRecord& record) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  ordered_json line{{"step", record.step},
                    {"epoch", record.epoch},
                    {"loss", record.loss},
                    {"learning_rate", record.learning_rate},
                    {"grad_norm", record.grad_norm},
                    {"tokens", record.tokens},
                    {"step_seconds", record.seconds},
                    {"time", now.count()}};
  if (record.loss_scale) {
    line["loss_scale"] = *record.loss_scale;
    line["skipped"] = record.skipped;
  }
  append(kMetrics, line.dump());
}

void OutputFolder::log_evaluation(int64_t step, double epoch, const Scores& scores) {
  ordered_json line{{"step", step}, {"epoch", epoch}};
  for (const auto& [name, value] : scores) line[name] = value;
  append(kEvaluations, line.dump());
}

fs::path OutputFolder::weights_file() const { return folder_ / kWeights; }

void OutputFolder::finish(const Pretrained& pretrained) const {
  std::set<std::string> stale(kCompanions.begin(), kCompanions.end());
  for (const auto& [name, bytes] : pretrained.companions()) {
    write_file(folder_ / name, bytes);
    stale.erase(name);
  }
  for (const std::string& name : stale) fs::remove(folder_ / name);
}

void OutputFolder::append(const char* name, const std::string& line) const {
  if (!(std::ofstream(folder_ / name, std::ios::app) << line + '\n' << std::flush)) {
    throw Error("{}: cannot append to it: {}. Check the folder's free space and quota.",
                (folder_ / name).string(), std::strerror(errno));
  }
}

}  // namespace strain
