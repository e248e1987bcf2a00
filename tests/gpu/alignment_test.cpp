// Runs models of odd sizes on the stand-in GPU. Every GEMM must be aligned, and the padding must change no
// result.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// In fp32 only the order of sums differs from the CPU's.
constexpr double kFp32Bound = 1e-4;

// Gives an odd vocabulary and intermediate size, as some published models have.
json odd_sizes(const std::string& family, int vocabulary = 101, int hidden = 53) {
  const char* key = family == "t5"                         ? "d_ff"
                    : family == "gpt2" || family == "btlm" ? "n_inner"
                                                           : "intermediate_size";
  return {{"vocab_size", vocabulary}, {key, hidden}};
}

// No dimension at all is a multiple of 4.
json all_odd_sizes(const std::string& family) {
  json sizes = odd_sizes(family);
  if (family == "t5") {
    sizes.update({{"d_model", 22}, {"d_kv", 7}, {"num_heads", 3}});
  } else if (family == "gpt2" || family == "btlm") {
    sizes.update({{"n_embd", 42}, {"n_head", 3}, {"n_positions", 131}});
  } else {
    sizes.update(
        {{"hidden_size", 42}, {"num_attention_heads", 3}, {"num_key_value_heads", 1}, {"head_dim", 14}});
  }
  // These rotate only a part of each head, which must be an even number of columns.
  if (family == "phi3" || family.starts_with("qwen3_5")) sizes["partial_rotary_factor"] = 0.45;
  return sizes;
}

Place counting(const TinyModel& model, Place place) {
  std::filesystem::remove(model / "totals.json");
  place.words.push_back("DRY_CUDA_TOTALS=" + model / "totals.json");
  return place;
}

Place on_dry_gpu() { return {1, {"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/dry_cuda.so").string()}}; }

json totals_of(const TinyModel& model) { return json::parse(contents(model / "totals.json")); }

void check_aligned(const TinyModel& model) {
  CHECK(totals_of(model).at("matrix_products") > 0);
  CHECK(totals_of(model).at("misaligned_products") == 0);
}

void check_follows(const Figures& found, const Figures& expected) {
  const Apart distance = apart(found, expected);
  CHECK(distance.loss < kFp32Bound);
  CHECK(distance.norm < kFp32Bound);
}

void check_family(const std::string& family, const json& sizes) {
  CAPTURE(family, sizes.dump());
  const TinyModel model(family, sizes);
  check_follows(model.train(counting(model, on_gpu()), "gpu"), model.train(on_cpu(), "cpu"));
  check_aligned(model);

  // 16-bit types need the largest multiple of elements in a row. Generation's passes have only one token.
  model.run_ok(counting(model, on_dry_gpu()), model.training(1, "dry") + Command{"--bf16"});
  check_aligned(model);
  if (is_encoder(family)) return;
  const Command generate{"generate", "--model_name_or_path=" + model / "gpu", "--max_new_tokens=6",
                         "--prompt=ba de fi"};
  CHECK(model.run_ok(counting(model, on_gpu()), generate).out == model.run_ok(on_cpu(), generate).out);
  check_aligned(model);
}

TEST_CASE("With odd sizes every GEMM is aligned, and the GPU follows the CPU") {
  for (const char* family : {"bert", "btlm"}) check_family(family, odd_sizes(family));
  for (const char* family : {"t5", "qwen3"}) check_family(family, all_odd_sizes(family));
}

TEST_CASE("With odd sizes every family's GEMMs are aligned, and the GPU follows the CPU", "[full]") {
  for (const std::string& family : families()) {
    check_family(family, odd_sizes(family));
    check_family(family, all_odd_sizes(family));
  }
}

TEST_CASE("A micro-batch of one token has aligned GEMMs too") {
  const TinyModel model("t5", odd_sizes("t5"));
  const Command single{"--max_target_length=1", "--per_device_train_batch_size=1", "--max_steps=2"};
  check_follows(model.train(counting(model, on_gpu()), "gpu", single), model.train(on_cpu(), "cpu", single));
  check_aligned(model);
}

TEST_CASE("An odd vocabulary and feed-forward width add no kernel and no copy") {
  const auto totals = [](int vocabulary, int hidden) {
    const TinyModel model("btlm", odd_sizes("btlm", vocabulary, hidden));
    model.run_ok(counting(model, on_dry_gpu()), model.training(1, "out") + Command{"--bf16"});
    return totals_of(model);
  };
  const json odd = totals(101, 53), even = totals(104, 56);
  for (const char* total : {"launches", "device_copies", "device_copy_bytes", "matrix_products"}) {
    CAPTURE(total);
    CHECK(odd.at(total) == even.at(total));
  }
}

// Returns the names, shapes and offsets in a safetensors file.
std::string header_of(const std::string& file) {
  const std::string bytes = contents(file);
  return bytes.substr(8, bytes.find("}}") - 8);
}

TEST_CASE("A padded run saves true shapes, and resumes on other ranks and on the CPU") {
  const TinyModel model("btlm", all_odd_sizes("btlm"));
  const auto until = [](int step) {
    return Command{"--lr_scheduler_type=constant", "--save_strategy=steps", "--save_steps=2",
                   "--max_steps=" + std::to_string(step)};
  };
  model.train(on_cpu(), "unbroken", until(6));
  model.train(on_gpu(3), "out", until(2) + Command{"--zero_stage=3"});
  model.train(on_cpu(), "out", until(4));
  check_follows(model.train(on_gpu(2), "out", until(6)), model.figures("unbroken"));
  for (const std::string file : {"model.safetensors", "checkpoint-2/model-00001-of-00003.safetensors",
                                 "checkpoint-6/optimizer/exp_avg-00002-of-00003.safetensors"})
    CHECK(header_of(model / ("out/" + file)) == header_of(model / ("unbroken/" + file)));

  const Command evaluate{"evaluate", "--json", "--model_name_or_path=" + model / "out",
                         "--max_eval_samples=5", "--validation_file=" + model / "records.jsonl"};
  CHECK(json::parse(model.run_ok(on_cpu(), evaluate + model.task()).out).at("loss") ==
        Approx(model.figures("unbroken").held_out.back()).epsilon(kFp32Bound));
}

}  // namespace
}  // namespace strain::test
