#include "trainer/cli/output_folder.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/checkpoint/housekeeping.h"
#include "trainer/cli/locate.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"
#include "trainer/tensors/safetensors.h"
#include "trainer/text/tokenizer.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::ordered_json;

constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kEvaluations = "eval.jsonl";
constexpr const char* kStarts = "runs.jsonl";
constexpr const char* kResults = "train_results.json";

// Present from a run's start to its end. With it, a model in the folder is one that the user has given up.
constexpr const char* kUnfinished = ".strain-unfinished";

fs::path made(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error("{}: cannot make the output folder: {}. Give another --output_dir.", folder.string(),
                error.message());
  }
  return folder;
}

// Cuts a log off after its last whole line of a step up to this one.
void keep_through(const fs::path& log, int64_t step) {
  std::ifstream lines(log);
  if (!lines) return;
  size_t read = 0, kept = 0;
  for (std::string line; std::getline(lines, line);) {
    read += line.size() + 1;
    ordered_json fields = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (fields.is_object() && fields["step"].is_number_integer() && fields["step"] <= step) kept = read;
  }
  if (kept <= fs::file_size(log)) return fs::resize_file(log, kept);
  std::ofstream(log, std::ios::app) << '\n';
}

// What an OutputFile leaves when its process is killed.
bool is_partial(const fs::path& file) {
  const std::string tag = file.stem().extension();
  return file.extension() == ".partial" && tag.size() == 9 &&
         tag.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const Console& console)
    : folder_(std::move(folder)),
      console_(console),
      guard_(made(folder_), [&](const std::string& text) { console.note(text); }) {}

void OutputFolder::check(const Origin& origin) const {
  if (origin.in_output || origin.overwrites || is_present(folder_ / kUnfinished)) return;
  std::vector<fs::path> names{kWeightsFile, kWeightsIndexFile, kTorchWeightsFile, kTorchWeightsIndexFile,
                              kMetrics};
  for (const fs::path& entry : fs::directory_iterator(folder_)) {
    if (step_in_name(entry.filename().string()))
      names.push_back(entry.filename() / "trainer_state.json");  // of transformers
  }
  for (const fs::path& name : names) {
    if (std::error_code absent; !fs::exists(folder_ / name, absent)) continue;
    throw Error(
        "{}: the output folder already holds {}, and no checkpoint of strain's to resume from. Give another "
        "--output_dir, or --overwrite_output_dir to "
        "replace what is there.",
        folder_.string(), name.string());
  }
}

bool OutputFolder::has_finished(const Origin& origin) const {
  const std::vector<int64_t> steps = checkpoint_steps(folder_);
  return origin.in_output && !steps.empty() && steps.front() == origin.step() &&
         !is_present(folder_ / kUnfinished) && is_present(weights_file());
}

// Cut short at any point, this leaves a folder that resumes from one step or the other.
void OutputFolder::begin(const Origin& origin, bool repeated) const {
  guard_.check();
  remove_leftovers(folder_);
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    if (is_partial(entry)) fs::remove(entry);
  }
  write_file(folder_ / kUnfinished, "");
  fs::remove(folder_ / kResults);
  put_away_checkpoints(origin);
  const int64_t step = origin.in_output ? origin.step() : -1;
  keep_through(folder_ / kMetrics, step);
  keep_through(folder_ / kEvaluations, repeated ? step - 1 : step);
  if (!origin.in_output) fs::remove(folder_ / kEvaluations);
  if (!is_present(folder_ / kMetrics)) write_file(folder_ / kMetrics, "");
}

void OutputFolder::put_away_checkpoints(const Origin& origin) const {
  std::vector<int64_t> steps = checkpoint_steps(folder_);
  if (origin.overwrites) std::ranges::reverse(steps);
  for (const int64_t step : steps) {
    const fs::path checkpoint = folder_ / checkpoint_name(step);
    if (origin.overwrites ? remove_checkpoint(checkpoint) : step <= origin.step()) continue;
    const std::string name =
        set_aside(checkpoint, origin.chosen || origin.overwrites ? "superseded" : "damaged");
    console_.note(
        fmt::format("{} is now {}; remove it when you no longer need it", checkpoint.string(), name));
    // The steps that are taken back keep their record.
    if (origin.chosen && step == steps.front() && is_present(folder_ / kMetrics))
      fs::copy_file(folder_ / kMetrics, folder_ / name / kMetrics, fs::copy_options::skip_existing);
  }
}

void OutputFolder::log_start(const std::string& record) const { append(kStarts, record); }

void OutputFolder::log_step(const StepRecord& record) const {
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

void OutputFolder::log_evaluation(int64_t step, double epoch, const Scores& scores) const {
  ordered_json line{{"step", step}, {"epoch", epoch}};
  for (const auto& [name, value] : scores) line[name] = value;
  append(kEvaluations, line.dump());
}

void OutputFolder::flush_logs() const {
  guard_.check();
  for (const char* name : {kMetrics, kEvaluations}) flush_to_disk(folder_ / name);
}

fs::path OutputFolder::weights_file() const {
  guard_.check();
  return folder_ / kWeightsFile;
}

void OutputFolder::write_companions(const Companions& companions) const {
  guard_.check();
  for (const auto& [name, bytes] : companions) write_file(folder_ / name, bytes);
  // Left over from another model, any of these would be read as part of the new one.
  std::vector<std::string> stale(kTokenizerFiles.begin(), kTokenizerFiles.end());
  stale.emplace_back(kGenerationConfig);
  for (const std::string& name : stale) {
    if (!companions.contains(name)) fs::remove(folder_ / name);
  }
}

void OutputFolder::mark_finished() const {
  flush_logs();
  fs::remove(folder_ / kUnfinished);
}

void OutputFolder::append(const char* name, const std::string& line) const {
  guard_.check();
  if (!(std::ofstream(folder_ / name, std::ios::app) << line + '\n' << std::flush)) {
    throw Error("{}: cannot append to it: {}. Check the folder's free space and quota.",
                (folder_ / name).string(), std::strerror(errno));
  }
}

}  // namespace strain
