#include <cstring>

#include "tests/unit/formats/exporting.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// Holds the checkpoints that DeepSpeed saved for the given cases of zero_oracle.py.
class Checkpoints : public ScratchDir {
 public:
  explicit Checkpoints(const Command& cases) {
    run_ok(Command{python(), source_dir() / "tests/unit/formats/zero_oracle.py", path()} + cases,
           {.environment = {{"OMP_NUM_THREADS", "1"}}, .deadline = std::chrono::minutes(10)});
  }

  std::string expected(const std::string& name) const { return *this / (name + ".safetensors"); }
  std::string fresh() { return *this / ("new" + std::to_string(++count_)); }

  fs::path copy_of(const std::string& name) {
    fs::path copy = fresh();
    fs::copy(*this / name, copy, fs::copy_options::recursive);
    return copy;
  }

  // Exports `place` within the case's folder, and checks that the result equals the oracle's bit for bit.
  Outcome check(const std::string& name, const std::string& place = "", const Command& flags = {}) {
    INFO(name << "/" << place);
    out = fresh();
    Outcome outcome = export_ok(Command{path() / name / place, out} + flags);
    const TensorReader exported(out);
    const TensorReader wanted(expected(name));
    REQUIRE(exported.shapes() == wanted.shapes());
    for (const auto& [key, tensor] : exported.tensors()) {
      INFO(key);
      if (key == "extra_positions") {
        REQUIRE(tensor.dtype == "I64");
        const std::vector<int64_t> positions{0, 1, 2, 3, 4};
        CHECK(std::memcmp(stored(tensor).data(), positions.data(), 5 * sizeof(int64_t)) == 0);
      } else {
        CHECK(read(exported, key, 0, tensor.numel) == read(wanted, key, 0, tensor.numel));
      }
    }
    return outcome;
  }

  std::string out;  // the output folder of the latest check()

 private:
  int count_ = 0;
};

void check_kinds_and_places(Checkpoints& saved) {
  const Outcome bare = saved.check("3-3-bf16-subgroups");
  CHECK_THAT(bare.out, has("a ZeRO-3 checkpoint of 3 ranks"));
  CHECK_THAT(bare.err, has("has no config.json or tokenizer") && has("--model_name_or_path"));
  CHECK_THAT(saved.check("2-1-fp16", "global_step1").out, has("a ZeRO-1 checkpoint of 2 ranks"));
  CHECK_THAT(saved.check("3-2-bf16-offload", "global_step1/mp_rank_00_model_states.pt").out, has("ZeRO-2"));
  CHECK_THAT(saved.check("2-2-bf16-nofrozen").err, has("exclude_frozen_parameters"));
  CHECK_THAT(saved.check("2-0-bf16").err, has("in the precision that it was trained in"));
  CHECK_THAT(saved.check("2-2-fp16-old").err, !has("exclude_frozen_parameters"));
  saved.check("3-1-bf16-fp32grads", "", {"--dtype=bf16"});
  saved.check("2-2-fp32-trainer", "checkpoint-1/global_step1/");
  CHECK(fs::exists(saved.out + "/config.json"));
  CHECK_THAT(refused_export(saved / "2-2-fp32-trainer", saved.fresh()), has("such as \"checkpoint-1\""));
}

void check_in_transformers(Checkpoints& saved) {
  const Command base{"--model_name_or_path", saved / "base"};
  Command pairs{"load_models"};
  saved.check("2-3-fp16-offload", "", base);
  pairs = pairs + Command{saved.out, saved.expected("2-3-fp16-offload")};
  saved.check("2-2-fp32-trainer", "checkpoint-1");
  pairs = pairs + Command{saved.out, saved.expected("2-2-fp32-trainer")};
  for (const char* dtype : {"bf16", "fp16"}) {
    const std::string out = saved.fresh();
    export_ok(Command{saved / "3-2-bf16-offload", out, "--dtype", dtype, "--max_shard_size=600"} + base);
    CHECK(fs::exists(out + "/" + kWeightsIndexFile));
    pairs = pairs + Command{out, saved.expected("3-2-bf16-offload")};
  }
  CHECK(tensor_oracle(pairs) ==
        "torch.float32 tied []\ntorch.float32 tied []\ntorch.bfloat16 tied []\ntorch.float16 tied []\n");
}

void check_damage(Checkpoints& saved) {
  const std::string rank_1 = "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt";
  const std::string model_2 = "zero_pp_rank_2_mp_rank_00_model_states.pt";
  const auto refusal_after = [&](const std::function<void(const fs::path&)>& damage) {
    const fs::path copy = saved.copy_of("3-3-bf16-subgroups");
    damage(copy / "global_step1");
    return refused_export(copy, saved.fresh());
  };
  for (const std::string& name : {rank_1, model_2}) {
    CHECK_THAT(refusal_after([&](const fs::path& step) { fs::remove(step / name); }),
               has(name) && has("is missing"));
    CHECK_THAT(refusal_after([&](const fs::path& step) { fs::resize_file(step / name, 3000); }),
               has(name) && has("cut short"));
  }
  const auto copy_as = [&](const std::string& from, const std::string& name) {
    return refusal_after([&](const fs::path& step) {
      fs::copy(saved / from, step / name, fs::copy_options::overwrite_existing);
    });
  };
  const std::string own = "3-3-bf16-subgroups/global_step1/" + rank_1;
  CHECK_THAT(copy_as(own, "bf16_zero_pp_rank_3_mp_rank_00_optim_states.pt"), has("3 ranks, but holds 4"));
  CHECK_THAT(copy_as(own, "zero_pp_rank_0_mp_rank_01_model_states.pt"),
             has("tensor or pipeline parallelism"));
  CHECK_THAT(copy_as(own, "expp_rank_0_mp_rank_00_optim_states.pt"), has("expert parallelism"));
  CHECK_THAT(copy_as(own, "offloaded_tensors"), has("offloaded to NVMe"));
  CHECK_THAT(copy_as("3-2-bf16-offload/global_step1/" + rank_1, rank_1), has(rank_1) && has("from one run"));
  CHECK_THAT(copy_as("2-3-fp16-offload/global_step1/" + rank_1.substr(5), rank_1),
             has(rank_1) && has("does not belong"));
  CHECK_THAT(refusal_after([&](const fs::path& step) { fs::remove_all(step); }),
             has("latest: it names \"global_step1\", which is not there"));

  const std::string model = "global_step1/mp_rank_00_model_states.pt";
  for (const auto& [into, from] : {std::pair{"2-1-fp16/", "2-2-fp32-trainer/checkpoint-1/"},
                                   {"2-2-fp32-trainer/checkpoint-1/", "2-1-fp16/"}}) {
    const fs::path mixed = saved.copy_of(into);
    fs::copy(saved / (from + model), mixed / model, fs::copy_options::overwrite_existing);
    CHECK_THAT(refused_export(mixed, saved.fresh()), has("fp32 weights") && has("from one run"));
  }

  const fs::path pruned = saved.copy_of("2-2-fp32-trainer/checkpoint-1");
  fs::remove_all(pruned / "global_step1");
  CHECK_THAT(export_ok({pruned, saved.fresh()}).err, has("The weights are those beside it"));
}

// This is one test, because DeepSpeed takes longer to start than all of these checks take to run.
TEST_CASE("DeepSpeed's checkpoints give the tensors of zero_to_fp32.py, and damaged ones are named") {
  Checkpoints saved({"2-0-bf16", "2-1-fp16", "3-1-bf16-fp32grads", "3-2-bf16-offload", "2-2-bf16-nofrozen",
                     "3-3-bf16-subgroups", "2-3-fp16-offload", "2-2-fp32-trainer", "2-2-fp16-old"});
  check_kinds_and_places(saved);
  check_in_transformers(saved);
  check_damage(saved);
}

TEST_CASE("every stage, precision and offload of DeepSpeed exports as with zero_to_fp32.py", "[full]") {
  Command cases{"3-3-fp32-subgroups-offload", "2-3-bf16-subgroups", "3-3-bf16-nofrozen"};
  for (const char* ranks : {"1", "2", "3"}) {
    for (const char* stage : {"-1", "-2", "-3"}) {
      for (const char* precision : {"-bf16", "-fp16", "-fp32"}) {
        for (const char* offload : {"", "-offload"})
          cases.push_back(std::string(ranks) + stage + precision + offload);
      }
    }
  }
  Checkpoints saved(cases + Command{"3-3-fp32-trainer"});
  for (const std::string& name : cases) saved.check(name);
  saved.check("3-3-fp32-trainer", "checkpoint-1");
}

}  // namespace
}  // namespace strain::test
