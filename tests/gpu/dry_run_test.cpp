// Runs the GPU path's host code on the dry stand-in GPU of stand_in/, which counts work but computes nothing.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/nccl/buffers.h"
#include "tests/cluster/cluster.h"
#include "tests/distributed/outcomes.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

using Totals = std::map<std::string, int64_t>;

std::string stand_in(const std::string& name) { return build_dir() / "tests/lib" / (name + ".so"); }

// Returns the command prefix that runs a program on the dry stand-in.
Command dry() { return {"env", "LD_PRELOAD=" + stand_in("dry_cuda")}; }

Command dry_rank_of(int ranks) {
  return {"env", "LD_PRELOAD=" + stand_in("dry_cuda") + ":" + stand_in("dry_pmix"), "PMIX_NAMESPACE=dry",
          "PMIX_RANK=1", "DRY_PMIX_SIZE=" + std::to_string(ranks)};
}

// A folder with a tiny T5's files, in which strain is run.
class Workplace : public ScratchDir {
 public:
  Workplace() { run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()}); }

  std::string records() const { return *this / "records.jsonl"; }

  Command strain(const Command& arguments, const Command& under = dry()) const {
    return under + Command{"DRY_CUDA_TOTALS=" + write("totals", ""), build_dir() / "bin/strain"} + arguments;
  }

  Command train(const Command& flags, const Command& under = dry()) const {
    return strain({"train", "--task=summarization", "--train_file", records(), "--output_dir", *this / "out",
                   "--overwrite_output_dir", "--save_strategy=no"},
                  under) +
           flags;
  }

  // Returns the last run's totals: one for each rank, in no particular order.
  std::vector<Totals> totals() const {
    std::vector<Totals> ranks;
    std::istringstream lines(contents(*this / "totals"));
    for (std::string line; std::getline(lines, line);) ranks.push_back(nlohmann::json::parse(line));
    return ranks;
  }

  // Like totals(), but without the kernel check with which each rank starts.
  std::vector<Totals> totals_of_work(const Command& precision = {}) const {
    std::vector<Totals> ranks = totals();
    REQUIRE_THAT(run(strain(Command{"generate", "--model_name_or_path=./absent"} + precision)).err,
                 has("absent"));
    for (const Totals check = totals().at(0); const auto& [name, total] : check) {
      for (Totals& rank : ranks) rank[name] -= total;
    }
    return ranks;
  }

  // Returns one rank's totals for one step of the tiny T5: those of three steps minus those of two.
  Totals one_step(const Command& flags, int ranks = 2) const {
    const Command tiny = Command{"--config_name", path(), "--tokenizer_name", path()} + flags;
    run_ok(train(tiny + Command{"--max_steps=2"}, dry_rank_of(ranks)));
    const Totals before = totals().at(0);
    run_ok(train(tiny + Command{"--max_steps=3"}, dry_rank_of(ranks)));
    Totals added = totals().at(0);
    for (const auto& [name, total] : before) added[name] -= total;
    return added;
  }
};

// The tiny T5 has an embedding, two bias tables, two final norms, 6 attentions, 4 gated feed-forward layers
// and their 10 norms. A GPU pads each bias table from 4 heads to 8.
constexpr int64_t kTinyNumel = 96 * 64 + 2 * 32 * 8 + 2 * 64 + 6 * 4 * 64 * 64 + 4 * 3 * 64 * 128 + 10 * 64;
constexpr int64_t kTinyUnits = 5;

// A step's all-reduce holds the loss, each unit's squared norm, the FLOPs and the time of each of two ranks,
// and five votes, in fp64.
constexpr int64_t step_sum_bytes(int64_t units) { return 8 * (1 + units + 4 + 5); }

// Before it reserves memory for activations, a run makes cuBLAS take its workspaces with two small GEMMs.
constexpr int64_t kWorkspaceGemms = 2;

// An evaluation's all-reduce holds its loss, hits and labels.
constexpr int64_t kScoreBytes = 24;

// hwloc's description of a node with one core and the stand-in's last four GPUs.
std::string node_with_gpus() {
  constexpr const char* kSets = R"(cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")";
  std::string gpus;
  for (const int bus : {5, 6, 7, 8}) {
    gpus += fmt::format(
        R"(<object type="PCIDev" pci_busid="0000:0{}:00.0" pci_type="0302 [10de:20b0] [0000:0000] a1"/>)",
        bus);
  }
  return fmt::format(R"(<?xml version="1.0"?>
<topology version="2.0">
<object type="Machine" os_index="0" {0}>
<object type="NUMANode" os_index="0" {0}/>
<object type="Core" os_index="0" {0}><object type="PU" os_index="0" {0}/></object>
{1}
</object>
</topology>)",
                     kSets, gpus);
}

}  // namespace

TEST_CASE("the demo's training moves through NCCL and pinned memory just what t5-small's size implies") {
  constexpr int64_t kNumel = 60'506'624;
  constexpr int64_t kUnits = 13;
  constexpr int64_t kSteps = 3;
  const Workplace work;
  const Command model{"--model_name_or_path", "google-t5/t5-small"};
  // The nodes cannot reach the hub, so this fills the cache.
  run_ok(work.strain(Command{"generate", "--prompt=a", "--max_new_tokens=1"} + model));

  const Cluster cluster;
  const Outcome outcome = cluster.run_ok(
      Command{"srun", "-N2", "--ntasks-per-node=1", "--gpus-per-node=1",
              "--deepspeed=" + (source_dir() / "sbatch/ds.json").string()} +
          work.train(model + Command{"--max_steps", std::to_string(kSteps), "--validation_file",
                                     work.records(), "--max_eval_samples=2"}),
      {.environment = {{"HF_HUB_OFFLINE", "1"}}});
  CHECK_THAT(outcome.out, has("2 on stand-in") && has("nccl"));
  REQUIRE(work.totals().size() == 2);

  constexpr int64_t kWholeBytes = 2 * kNumel;
  constexpr int64_t kShardBytes = kWholeBytes / 2;
  constexpr int64_t kPasses = kSteps + 1;  // one more checks the last weights, and updates nothing
  constexpr int64_t kEvaluations = 2;      // at the start and at the end
  // NCCL is warmed up with one unit of each size: the tied embedding with the final norms and the bias
  // tables, an encoder layer and a decoder layer.
  constexpr int64_t kWarmUpNumel = kNumel - int64_t{5} * (4 * 512 * 512 + 2 * 512 * 2048 + 2 * 512) -
                                   int64_t{5} * (8 * 512 * 512 + 2 * 512 * 2048 + 3 * 512);
  constexpr int64_t kWarmUpSumBytes = int64_t{8} * (1 + 8 + 64 + 512 + 4096);
  for (Totals& rank : work.totals_of_work({"--bf16"})) {
    CAPTURE(nlohmann::json(rank).dump());
    CHECK(rank["reduce_scatter_bytes"] == kPasses * kWholeBytes + 2 * kWarmUpNumel);
    // The weights are gathered after loading and after each step, and once more in fp32 for the export.
    CHECK(rank["all_gather_bytes"] == (1 + kSteps) * kWholeBytes + 4 * kNumel + (2 + 4) * kWarmUpNumel);
    CHECK(rank["all_reduce_bytes"] ==
          kPasses * step_sum_bytes(kUnits) + kEvaluations * kScoreBytes + kWarmUpSumBytes);
    CHECK(rank["pinned_download_bytes"] ==
          kPasses * (kShardBytes + step_sum_bytes(kUnits)) + kEvaluations * kScoreBytes);
    // The rest is the batches.
    CHECK(rank["pinned_upload_bytes"] > kSteps * kShardBytes);
    CHECK(rank["pinned_upload_bytes"] < kSteps * (kShardBytes + 100'000));
    // These are the shard when it is loaded, and its master weights for the export.
    CHECK(rank["pageable_upload_bytes"] == kShardBytes + 4 * kNumel / 2);
    // An encoder layer has 4 GEMMs, a decoder layer 7 and the head 1. A training pass has three times as many
    // as an evaluation.
    CHECK(rank["matrix_products"] == (kPasses * 3 + kEvaluations) * (6 * 4 + 6 * 7 + 1) + kWorkspaceGemms);
    CHECK(rank["launches"] > kPasses * 500);
    CHECK(rank["launches"] < kPasses * 1500);
  }
}

TEST_CASE("a step moves each parameter once each way, and never stops a stream") {
  struct Variant {
    Command flags;
    int64_t element_bytes;
    int64_t reductions;
    bool offload;
  };
  const Variant variant = GENERATE(
      Variant{{"--zero_stage=2"}, 4, 1, false}, Variant{{"--zero_stage=2", "--offload=cpu"}, 4, 1, true},
      Variant{{"--zero_stage=2", "--bf16", "--gradient_accumulation_steps=2"}, 2, 2, false},
      Variant{{"--zero_stage=1", "--bf16", "--offload=cpu", "--gradient_accumulation_steps=2",
               "--recompute_layers=99"},
              2,
              1,
              true});
  Totals step = Workplace().one_step(variant.flags);
  CAPTURE(variant.flags, nlohmann::json(step).dump());
  const int64_t bytes = kTinyNumel * variant.element_bytes;
  CHECK(step["reduce_scatter_bytes"] == variant.reductions * bytes);
  CHECK(step["all_gather_bytes"] == bytes);
  CHECK(step["collectives"] == (variant.reductions + 1) * kTinyUnits + 1);
  CHECK(step["pinned_download_bytes"] == (variant.offload ? bytes / 2 : 0) + step_sum_bytes(kTinyUnits));
  CHECK(step["pinned_upload_bytes"] / (bytes / 2) == (variant.offload ? 1 : 0));
  CHECK(step["pageable_upload_bytes"] + step["pageable_download_bytes"] == 0);
  CHECK(step["stream_synchronisations"] == 0);
  CHECK(step["stream_waits"] > 0);
  CHECK(step["launches"] > 0);
}

TEST_CASE(
    "on more ranks, 16-bit gradients go in one exchange a unit, and a rank sends what it would on a ring") {
  const Workplace work;
  Totals step = work.one_step({"--zero_stage=2", "--bf16"}, 4);
  CAPTURE(nlohmann::json(step).dump());
  CHECK(step["reduce_scatter_bytes"] == 0);
  CHECK(step["sent_bytes"] == step["all_gather_bytes"] * 3 / 4);
  CHECK(step["collectives"] == 2 * kTinyUnits + 1);
  CHECK(step["stream_synchronisations"] == 0);
  // What `strain plan` sets aside for NCCL covers the connections to the peers.
  CHECK(work.totals().at(0)["nccl_buffer_bytes"] > nccl_buffer_bytes(2));
  CHECK(work.totals().at(0)["nccl_buffer_bytes"] <= nccl_buffer_bytes(4));
}

TEST_CASE("an evaluation on several ranks connects NCCL before its first batch can fill the GPU") {
  const Workplace work;
  run_ok(work.train({"--config_name", work.path(), "--tokenizer_name", work.path(), "--max_steps=1"}));
  run_ok(work.strain({"evaluate", "--task=summarization", "--validation_file", work.records(),
                      "--predict_with_generate=false", "--model_name_or_path", work / "out"},
                     dry_rank_of(2) + Command{"DRY_CUDA_TRACE=" + work / "trace"}));
  const std::string trace = contents(work / "trace");
  REQUIRE_THAT(trace, has(" connect ") && has("fmha_cutlassF"));
  CHECK(trace.rfind(" connect ") < trace.find("fmha_cutlassF"));
}

TEST_CASE("evaluate and generate run on the GPU") {
  const Workplace work;
  run_ok(work.train({"--config_name", work.path(), "--tokenizer_name", work.path(), "--max_steps=1"}));
  const Command model{"--model_name_or_path", work / "out"};
  constexpr int64_t kProducts = 2 * 4 + 2 * 7 + 1;

  run_ok(work.strain(Command{"evaluate", "--task=summarization", "--validation_file", work.records(),
                             "--predict_with_generate=false", "--bf16", "--per_device_eval_batch_size=16"} +
                     model));
  Totals evaluation = work.totals_of_work({"--bf16"}).at(0);
  CHECK(evaluation["matrix_products"] == 64 / 16 * kProducts + kWorkspaceGemms);
  CHECK(evaluation["pinned_download_bytes"] + evaluation["pageable_download_bytes"] ==
        2 * int64_t{sizeof(double)});

  // Only the chosen tokens are read back. They are zeros, which do not end the text.
  run_ok(work.strain(Command{"generate", "--prompt=ba de", "--max_new_tokens=3"} + model));
  Totals generation = work.totals_of_work().at(0);
  CHECK(generation["matrix_products"] > kProducts);
  CHECK(generation["pinned_download_bytes"] + generation["pageable_download_bytes"] ==
        int64_t{sizeof(int64_t)} * 3);
}

TEST_CASE("STRAIN_PLAIN_KERNELS switches kernels off by name, and refuses a name that it does not know") {
  const Workplace work;
  const auto train_with = [&](const std::string& names) {
    return run(
        work.train({"--config_name", work.path(), "--tokenizer_name", work.path(), "--max_steps=1"},
                   dry() + Command{"STRAIN_PLAIN_KERNELS=" + names, "DRY_CUDA_TRACE=" + work / "trace"}));
  };
  REQUIRE(train_with("loss, optimizer").status == 0);
  CHECK_THAT(contents(work / "trace"), has("8Activate") && !has("CrossEntropy") && !has("adam_kernel"));
  REQUIRE(train_with("all").status == 0);
  CHECK_THAT(contents(work / "trace"), has("fmha_cutlassB") && !has("_ZN6strain"));
  CHECK_THAT(only_error(train_with("loss,adam")), has(R"(no kernel "adam")") && has("optimizer"));
}

TEST_CASE("selftest fails every check on a GPU that computes nothing") {
  const Outcome outcome = run(dry() + selftest());
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, has("connected by nccl") && has("ok      Adam, offloaded"));
  // The other three are the host's kernels.
  CHECK_THAT(outcome.err, has("selftest FAILED: 57 of 60 checks"));
}

TEST_CASE("without PMIx, GPU ranks train all the same, and each start is recorded") {
  const Workplace work;
  const Cluster cluster;
  const Command train = work.train({"--config_name", work.path(), "--tokenizer_name", work.path(),
                                    "--max_steps=1", "--zero_stage=2", "--learning_rate=0.5"});
  const Outcome outcome = cluster.run_ok(
      Command{"srun", "-N2", "--gpus-per-node=1", "--deepspeed", "--mpi=none", "prlimit", "--memlock=65536"} +
      train);
  CHECK_THAT(outcome.out, has("2 on stand-in") && has("nccl"));
  CHECK_THAT(outcome.err, has("met over TCP") && has("on host1 and 1 more, the memlock limit is 64 KiB"));
  run_ok(train + Command{"--use_cpu"});

  nlohmann::json first, second;
  std::istringstream(contents(work / "out/runs.jsonl")) >> first >> second;
  CHECK(first["format"] == 1);
  CHECK(first["job_id"] == "1");
  CHECK(first["versions"].contains("nccl"));
  CHECK(first["ranks"][1]["host"] == "host2");
  CHECK(first["settings"]["zero_stage"] == 2);
  CHECK(first["settings"]["train_batch_size"] == 16);
  CHECK(first["settings"]["peak_learning_rate"] == 0.5);
  CHECK(second["job_id"].is_null());
  CHECK(second["ranks"].size() == 1);
}

TEST_CASE("an old driver, a GPU without code, and bf16 on a GPU without it get one message each") {
  const auto error_with = [](const std::string& variable) {
    return only_error(run(dry() + Command{variable, build_dir() / "bin/strain", "generate", "--bf16",
                                          "--model_name_or_path=./absent"}));
  };
  CHECK_THAT(error_with("FAKE_GPU_DRIVER=11040"), has("driver serves CUDA 11.4") && has("Update the driver"));
  CHECK_THAT(error_with("FAKE_GPU_CAPABILITY=35"), has("LibTorch has no code") && has("sm_35"));
  CHECK_THAT(error_with("FAKE_GPU_CAPABILITY=75"), has("has no bf16") && has("--fp16"));
}

TEST_CASE("a rank takes the GPU that the plugin names, or else its local rank's") {
  const ScratchDir folder;
  const Cluster cluster;
  const Command srun{"srun", "-N1", "-n2", "--gpus-per-node=2"};
  CHECK_THAT(cluster.run_ok(srun + Command{"--mpi=pmix"} + dry() + probe({"device"})).out,
             has("0000:01:00.0 over nccl\nstand-in A100 at 0000:02:00.0"));
  cluster.set_plugstack("required " + plugin_path() +
                        " topology=" + folder.write("node.xml", node_with_gpus()));
  CHECK_THAT(cluster.run_ok(srun + Command{"--deepspeed"} + dry() + probe({"device"})).out,
             has("0000:05:00.0 over nccl\nstand-in A100 at 0000:06:00.0"));
}

TEST_CASE("ranks that would share a GPU, lack one, or name a missing one are refused") {
  const auto on = [](const std::string& address) {
    return dry() + Command{"STRAIN_GPU=" + address} + probe({"device"});
  };
  CHECK_THAT(only_error(run(mpirun(2) + on("0000:03:00.0"))),
             has("rank 1 on") && has("and rank 0 would share"));
  CHECK_THAT(only_error(run(mpirun(1) + on("0000:03:00.0") + Command{":", "-n", "1"} + probe({"device"}),
                            on_cpus())),
             has("this rank has no GPU, and rank 0 has one"));
  CHECK_THAT(only_error(run(on("0000:c1:00.0"))), has("STRAIN_GPU=0000:c1:00.0") && has("--use_cpu"));
}

TEST_CASE("an asynchronous error of NCCL ends the job") {
  CHECK_THAT(only_error(run(dry() + Command{"DRY_CUDA_NCCL_ERROR=1"} + probe({"idle"}))),
             has("NCCL could not finish a collective"));
}

}  // namespace strain::test
