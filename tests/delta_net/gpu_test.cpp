// Runs Qwen3.5 on the stand-in GPU.
#include <fmt/core.h>

#include "tests/gpu/tiny_models.h"
#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// In fp32 only the order of sums differs from the CPU's.
constexpr double kFp32Distance = 1e-5;

const json kOddSizes = json::parse(R"({"hidden_size": 42, "intermediate_size": 53, "linear_num_key_heads": 1,
    "linear_num_value_heads": 3, "linear_key_head_dim": 7, "linear_value_head_dim": 5})");

void check_follows_cpu(const TinyModel& model, Place gpu, const std::string& name, const Command& flags) {
  INFO(name);
  gpu.words.push_back("DRY_CUDA_TOTALS=" + model.write("totals.json", ""));
  const Apart found =
      apart(model.train(gpu, name, flags), model.train(on_cpu(), name + " on the CPU", flags));
  CHECK(found.loss < kFp32Distance);
  CHECK(found.norm < kFp32Distance);
  CHECK(json::parse(contents(model / "totals.json")).at("misaligned_products") == 0);
}

// The heads are Qwen3.5-0.8B's. All else is small, so that it does not hide the delta nets' memory.
json three_delta_nets() {
  return json::parse(R"({"model_type": "qwen3_5_text", "vocab_size": 96, "hidden_size": 128,
      "intermediate_size": 128, "num_hidden_layers": 3, "linear_num_value_heads": 16})");
}

// Returns what the last of three steps adds to the stand-in's totals.
std::map<std::string, int64_t> one_step(const Workspace& workspace, const Command& flags) {
  const std::string file = workspace.write("steps", "");
  gpu_use(workspace, workspace.train(flags + Command{"--max_steps=3", "--bf16"}), {"DRY_CUDA_STEPS=" + file});
  std::vector<json> steps;
  std::istringstream lines(contents(file));
  for (std::string line; std::getline(lines, line);) steps.push_back(json::parse(line));
  std::map<std::string, int64_t> added;
  for (const auto& [key, total] : steps.at(2).items())
    added[key] = total.get<int64_t>() - steps[1].value(key, int64_t{0});
  return added;
}

}  // namespace

TEST_CASE("With odd sizes a GPU trains, adapts and continues Qwen3.5 as the CPU does") {
  const TinyModel model("qwen3_5_text", kOddSizes);
  // A block of 150 tokens has three chunks.
  check_follows_cpu(model, on_gpu(), "full", {"--line_by_line=false", "--block_size=150", "--max_steps=2"});
  const Command lora{"--use_peft", "--lora_r=5", "--lora_dropout=0.2", "--lora_target_modules=all-linear",
                     "--max_steps=2"};
  check_follows_cpu(model, on_gpu(), "lora", lora + Command{"--recompute_layers=99"});
  check_follows_cpu(model, on_gpu(), "qlora", lora + Command{"--load_in_4bit"});
  const Command generate{"generate", "--model_name_or_path=" + model / "full", "--max_new_tokens=6",
                         "--num_beams=3", "--prompt=ba de fi"};
  CHECK(model.run_ok(on_gpu(), generate).out == model.run_ok(on_cpu(), generate).out);
}

TEST_CASE("A GPU's peak with Qwen3.5 is within a tenth of the plan") {
  const auto [lengths, flags] = GENERATE(table<std::vector<Lengths>, Command>({
      {ragged_lengths(8, {300}, {2000}), {"--per_device_train_batch_size=4"}},
      {{{32768}}, {"--per_device_train_batch_size=1", "--recompute_layers=99"}},
      {std::vector<Lengths>(32, {200}),
       {"--per_device_train_batch_size=32", "--use_peft", "--lora_target_modules=all-linear",
        "--load_in_4bit"}},
  }));
  Workspace workspace(three_delta_nets());
  workspace.write_records(lengths);
  const Command all = flags + Command{"--bf16", "--max_steps=2", "--save_strategy=no"};
  constexpr double kMebibyte = 1 << 20;
  const double planned = workspace.planned(all).at("device_bytes_per_rank");
  const GpuUse use = gpu_use(workspace, workspace.train(all));
  fmt::print("planned {:.0f} MiB, reserved {:.0f}, in tensors {:.0f}\n", planned / kMebibyte,
             use.reserved_bytes / kMebibyte, use.allocated_bytes / kMebibyte);
  CHECK(use.reserved_bytes == Approx(planned).epsilon(0.1));
  CHECK(use.allocated_bytes > 0.85 * planned);
}

TEST_CASE("The delta rule waits for nothing, and its launches grow only with the longest sequence") {
  Workspace workspace(three_delta_nets());
  const auto step = [&](const std::vector<Lengths>& lengths) {
    workspace.write_records(lengths);
    return one_step(workspace, {fmt::format("--per_device_train_batch_size={}", lengths.size())});
  };
  const auto one = step({{640}}), several = step({{100}, {640}, {7}, {600}}), longer = step({{1280}});
  const auto launches = [](const auto& totals) {
    return totals.at("launches") + totals.at("matrix_products") + totals.at("device_copies");
  };
  CHECK(launches(several) == launches(one));
  // Each of three layers has ten more chunks in its forward pass, its recomputation and its backward pass.
  CHECK(launches(longer) - launches(one) == int64_t{3} * 10 * 3);
  CHECK(several.at("stream_synchronisations") == 0);
  CHECK(several.at("event_synchronisations") == 1);
}

}  // namespace strain::test
