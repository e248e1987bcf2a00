#include "tests/checkpoint/runs.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/launch.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/checksums.h"

namespace strain::test {

namespace fs = std::filesystem;

Fault signal_at_step(int count, int signal, int victim) {
  return {.call = "write",
          .text = "metrics.jsonl",
          .count = count,
          .action = std::to_string(signal),
          .victim = victim};
}

Runs::Runs() {
  run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()});
  replace("config.json", "\"dropout_rate\": 0", "\"dropout_rate\": 0.1");
  std::istringstream lines(contents(*this / "records.jsonl"));
  std::string kept, line;
  for (int record = 0; record < 23 && std::getline(lines, line); ++record) kept += line + '\n';
  write("records.jsonl", kept);
}

Command Runs::flags(const std::string& output) const {
  return task + Command{"--use_cpu",
                        "--config_name",
                        path(),
                        "--tokenizer_name",
                        path(),
                        "--train_file",
                        train_file,
                        "--per_device_train_batch_size=6",
                        "--learning_rate=0.003",
                        "--warmup_steps=2",
                        "--weight_decay=0.1",
                        "--max_steps=12",
                        "--save_steps=4",
                        "--logging_steps=1",
                        "--output_dir",
                        *this / output};
}

Command Runs::command(const std::string& output, const Command& more, const Command& under) const {
  return Command{"env", "OMP_NUM_THREADS=1", "STRAIN_DATA_CACHE=" + *this / "cache"} + under +
         Command{build_dir() / "bin/strain", "train"} + flags(output) + more;
}

Outcome Runs::train(int ranks, const std::string& output, const Command& more, const Command& under) const {
  return run((ranks == 1 ? Command{} : mpirun(ranks)) + command(output, more, under));
}

Outcome Runs::train_ok(int ranks, const std::string& output, const Command& more,
                       const Command& under) const {
  Outcome outcome = train(ranks, output, more, under);
  if (outcome.status != 0)
    throw Error("training ended with status {}:\n{}{}", outcome.status, outcome.out, outcome.err);
  return outcome;
}

Command Runs::with(const Fault& fault) const {
  fs::remove_all(*this / "fault");
  fs::create_directory(*this / "fault");
  return {"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/faults.so").string(),
          fmt::format("FAULT={} {} {} {} {} {} {} {}", *this / "fault", fault.rank, fault.call, fault.text,
                      fault.count, fault.action, fault.milliseconds, fault.victim)};
}

bool Runs::fired() const { return fs::exists(*this / "fault/fired"); }

void Runs::copy_cut_short(const std::string& finished, const std::string& copy, int64_t step) const {
  const fs::path folder = *this / copy;
  fs::remove_all(folder);
  fs::copy(*this / finished, folder, fs::copy_options::recursive);
  for (const int64_t later : checkpoints(copy)) {
    if (later > step) fs::remove_all(folder / checkpoint_name(later));
  }
  for (const char* name : {"model.safetensors", "config.json", "train_results.json"})
    fs::remove(folder / name);
}

void Runs::replace(const std::string& file, const std::string& old_text, const std::string& text) const {
  std::string whole = contents(*this / file);
  write(file, whole.replace(whole.find(old_text), old_text.size(), text));
}

std::vector<Line> Runs::metrics(const std::string& output) const {
  std::istringstream text(contents(*this / (output + "/metrics.jsonl")));
  std::vector<Line> lines;
  for (std::string line; std::getline(text, line);) {
    nlohmann::json fields = nlohmann::json::parse(line), kept;
    for (const char* key :
         {"step", "epoch", "loss", "learning_rate", "grad_norm", "tokens", "loss_scale", "skipped"})
      kept[key] = fields[key];
    lines.push_back({fields["step"], fields["tokens"], fields["epoch"],
                     fields["loss"].is_null() ? NAN : fields["loss"].get<double>(), fields["learning_rate"],
                     kept.dump()});
  }
  return lines;
}

std::vector<int64_t> Runs::checkpoints(const std::string& output) const {
  if (!fs::exists(*this / output)) return {};
  const std::vector<int64_t> steps = checkpoint_steps(*this / output);
  return {steps.rbegin(), steps.rend()};
}

std::map<std::string, std::string> Runs::files(const std::string& folder, std::string_view ending) const {
  std::map<std::string, std::string> found;
  for (const fs::path& file : fs::recursive_directory_iterator(*this / folder)) {
    if (!fs::is_regular_file(file) || !file.string().ends_with(ending)) continue;
    found[file.lexically_relative(*this / folder)] =
        fmt::format("{} {:08x}", fs::file_size(file), checksum(contents(file)));
  }
  return found;
}

std::vector<std::string> exact(const std::vector<Line>& lines) {
  std::vector<std::string> all(lines.size());
  std::ranges::transform(lines, all.begin(), &Line::exact);
  return all;
}

double distance(const std::vector<Line>& first, const std::vector<Line>& second) {
  if (first.empty() || first.size() != second.size()) return INFINITY;
  double largest = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const Line &one = first[i], &other = second[i];
    const double apart = std::abs(one.loss / other.loss - 1);
    if (one.step != other.step || one.tokens != other.tokens || one.learning_rate != other.learning_rate ||
        std::isnan(apart))
      return INFINITY;
    largest = std::max(largest, apart);
  }
  return largest;
}

std::vector<std::string> errors(const Outcome& outcome) {
  std::istringstream lines(outcome.err);
  std::vector<std::string> found;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("strain: error:")) found.push_back(line);
  }
  return found;
}

}  // namespace strain::test
