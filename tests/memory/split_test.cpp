// Tests that batches which would not fit a CPU job's memory are split, and still give the same results.
#include <fmt/core.h>

#include <regex>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

constexpr const char* kSplitNote = "are split into several passes";

// This model's activations take about 150 KiB per token in fp32, but it needs very little arithmetic.
json wide_t5() { return {{"d_model", 8}, {"d_ff", 4096}, {"dropout_rate", 0.1}}; }

Command limited_to(int mebibytes) { return {"env", fmt::format("SLURM_MEM_PER_NODE={}", mebibytes)}; }

std::vector<double> column_of(const std::vector<json>& lines, const char* key) {
  std::vector<double> values;
  values.reserve(lines.size());
  for (const json& line : lines) values.push_back(line.at(key));
  return values;
}

// Splitting changes the order of fp32 sums, so the results may differ by a few roundings.
void check_same_steps(const std::vector<json>& found, const std::vector<json>& expected) {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    for (const char* key : {"loss", "grad_norm"})
      CHECK(found[i].at(key).get<double>() == Approx(expected[i].at(key).get<double>()).epsilon(1e-5));
  }
}

TEST_CASE("a run that splits stays within its memory, says so once, and keeps its results") {
  Workspace workspace(wide_t5());
  workspace.write_records(ragged_lengths(32, {100, 4}, {200, 8}));
  const Command flags = only_splitting() + Command{"--use_cpu",
                                                   "--max_steps=1",
                                                   "--per_device_train_batch_size=16",
                                                   "--per_device_eval_batch_size=32",
                                                   "--validation_file=" + workspace / "records.jsonl",
                                                   "--predict_with_generate",
                                                   "--num_beams=2"};
  const double whole_peak = resident_mebibytes(workspace, workspace.train(flags));
  const std::vector<json> whole = workspace.metrics();
  const json whole_scores = json::parse(contents(workspace / "out/eval.jsonl"));

  const Command logged{"sh", "-c", R"(exec "$@" 2>"$0")", workspace / "log"};
  const double peak = resident_mebibytes(workspace, logged + limited_to(190) + workspace.train(flags));
  check_same_steps(workspace.metrics(), whole);
  const json scores = json::parse(contents(workspace / "out/eval.jsonl"));
  for (const char* key : {"loss", "accuracy", "rouge1", "gen_len"})
    CHECK(scores.at(key).get<double>() == Approx(whole_scores.at(key).get<double>()).epsilon(1e-5));

  const std::string log = contents(workspace / "log");
  CHECK_THAT(log, has(std::string("micro-batches and evaluation batches ") + kSplitNote));
  CHECK(log.find(kSplitNote) == log.rfind(kSplitNote));
  std::smatch room;
  REQUIRE(std::regex_search(log, room, std::regex(R"(--mem \(190 MiB.* leaves it (\d+) MiB)")));
  const double base = resident_mebibytes(workspace, Workspace().train({"--use_cpu", "--max_steps=1"}));
  CHECK(peak - base < std::stod(room[1]));
  CHECK(whole_peak - base > 2 * std::stod(room[1]));
}

TEST_CASE("a run that splits survives a limit that the kernel enforces") {
  Workspace workspace(wide_t5());
  workspace.write_records(ragged_lengths(32, {100, 4}, {300, 8}));
  const Command limited{"bash", "-c", R"(ulimit -d 400000 && exec "$@")", "bash"};
  const Command training = workspace.train(
      only_splitting() + Command{"--use_cpu", "--max_steps=1", "--per_device_train_batch_size=32"});
  CHECK_THAT(run_ok(limited + training).err, has(kSplitNote) && has("ulimit -d"));
  // Threads that start after the first tensors still find room for their stacks.
  const Command threaded{"--use_cpu", "--max_steps=1", "--per_device_train_batch_size=2"};
  run_ok(limited + workspace.train(threaded), {.environment = {{"OMP_NUM_THREADS", "4"}}});
  CHECK_THAT(refusal(run(limited + training + Command{"--no_memory_check"})), has("the host has no room"));

  workspace.write_records({{20'000, 8}});
  CHECK_THAT(refusal(run(limited + training + Command{"--max_source_length=20000"})),
             has("Raise the ulimit") && !has("--mem="));
}

TEST_CASE("a step that needs no split gives bitwise the same results under a memory limit") {
  Workspace workspace(wide_t5());
  std::vector<Lengths> records = ragged_lengths(24, {10, 2}, {60, 8});
  records[3] = {600, 8};
  const Command flags = only_splitting() + Command{"--use_cpu", "--bf16", "--per_device_train_batch_size=8",
                                                   "--num_train_epochs=1"};
  const bool ends_in_long_batch = GENERATE(false, true);
  if (ends_in_long_batch) records.insert(records.end(), 8, {600, 8});
  workspace.write_records(records);
  run_ok(workspace.train(flags));
  const std::vector<json> whole = workspace.metrics();

  // Eight of the longest records would not fit, but only the last step can have that many.
  const std::string log = run_ok(limited_to(300) + workspace.train(flags)).err;
  CHECK((log.find(kSplitNote) != std::string::npos) == ends_in_long_batch);
  for (size_t step = 0; step < 3; ++step) {
    for (const char* key : {"loss", "grad_norm"})
      CHECK(workspace.metrics().at(step).at(key) == whole.at(step).at(key));
  }
}

TEST_CASE("ranks with unequal memory split alike") {
  Workspace workspace(wide_t5());
  workspace.write_records(ragged_lengths(24, {20, 2}, {300, 8}));
  const Command flags =
      only_splitting() +
      GENERATE(
          Command{"--zero_stage=3", "--per_device_train_batch_size=8"},
          Command{"--zero_stage=1", "--per_device_train_batch_size=4", "--gradient_accumulation_steps=2"}) +
      Command{"--use_cpu", "--max_steps=1", "--validation_file=" + workspace / "records.jsonl"};
  run_ok(mpirun(3) + workspace.train(flags));
  const std::vector<json> whole = workspace.metrics();
  const double held_out = json::parse(contents(workspace / "out/eval.jsonl")).at("loss");

  const Command second_is_tight{"sh", "-c",
                                R"([ $PMIX_RANK != 1 ] || export SLURM_MEM_PER_NODE=570; exec "$@")", "sh"};
  CHECK_THAT(run_ok(mpirun(3) + second_is_tight + workspace.train(flags)).err,
             has(kSplitNote) && has("570 MiB"));
  check_same_steps(workspace.metrics(), whole);
  CHECK(json::parse(contents(workspace / "out/eval.jsonl")).at("loss").get<double>() ==
        Approx(held_out).epsilon(1e-5));
}

TEST_CASE("a resumed run with a little more memory splits the same steps") {
  Workspace workspace(wide_t5());
  workspace.write_records(ragged_lengths(64, {20, 2}, {120, 8}));
  const Command flags = only_splitting() + Command{"--use_cpu", "--max_steps=4",
                                                   "--per_device_train_batch_size=16", "--save_steps=2"};
  const auto last_limit = [&] {
    return json::parse(contents(workspace / "out/checkpoint-4/manifest.json")).at("split_above_bytes");
  };
  run_ok(limited_to(220) + workspace.train(flags));
  const std::vector<double> norms = column_of(workspace.metrics(), "grad_norm");
  const std::string weights = contents(workspace / "out/model.safetensors");
  const json limit = last_limit();

  const Command resume{"--overwrite_output_dir=false",
                       "--resume_from_checkpoint=" + workspace / "out/checkpoint-2"};
  CHECK_THAT(run_ok(limited_to(224) + workspace.train(flags + resume)).out, has("after step 2"));
  CHECK(last_limit() == limit);
  CHECK(column_of(workspace.metrics(), "grad_norm") == norms);
  CHECK((contents(workspace / "out/model.safetensors") == weights));

  // The extra flag matters: strain would take an identical command for a requeue of the finished run.
  run_ok(limited_to(180) + workspace.train(flags + resume + Command{"--seed=42"}));
  CHECK(last_limit() < limit);
}

}  // namespace
}  // namespace strain::test
