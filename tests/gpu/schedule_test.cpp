// Checks the GPU work of one rank of a large job, in the dry run's trace.
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "tests/gpu/ordering.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

constexpr int kSteps = 5, kSkippedStep = 3, kEvaluatedStep = 4;
constexpr const char* kSums = "1 1 1 inf";  // read back after the first held-out loss, and each step
constexpr int kMicroBatchSize = 2;
constexpr int kAttentions = 6;  // two layers each of encoder, decoder and cross-attention

struct Setup {
  int stage;
  std::string optimizer, parameters;  // where they are offloaded
  std::string precision;
  int accumulation = 1;
  bool recompute = false;
  int ranks = 8;
  std::string wire = "auto";  // communication_data_type
  std::string gpu = "A100";
};

// Traces runs of a tiny T5 with dropout. An epoch is one full step and then a step of three records, in which
// the first three ranks have one unpadded record each and the others have none. Three more records are held
// out.
class TracedRun {
 public:
  explicit TracedRun(const Setup& setup) : setup_(setup) {
    run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", folder_.path()});
    set_in_model("dropout_rate", "0", "0.1");
    folder_.write(
        "ds.json",
        fmt::format(R"({{"fp16": {{"enabled": "auto", "hysteresis": 1}}, "communication_data_type": "{4}",
        "zero_optimization": {{"stage": {1}, "offload_optimizer": {{"device": "{2}", "nvme_path": "{0}"}},
                                             "offload_param": {{"device": "{3}", "nvme_path": "{0}"}}}}}})",
                    folder_.path().string(), setup.stage, setup.optimizer, setup.parameters, setup.wire));
  }

  void set_in_model(const std::string& key, const std::string& old_value, const std::string& value) const {
    std::string config = contents(folder_ / "config.json");
    config.replace(config.find(key + "\": " + old_value) + key.size() + 3, old_value.size(), value);
    folder_.write("config.json", config);
  }

  // Switches to a causal model of two layers, for which each text is one example.
  void use_causal_model(const std::string& keys) {
    folder_.write(
        "config.json",
        "{" + keys + R"(, "vocab_size": 96, "n_embd": 64, "n_head": 4, "n_layer": 2, "hidden_size": 64,
        "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2})");
    task_ = {"--task=clm", "--line_by_line"};
  }

  void add_flags(const Command& flags) { task_ = task_ + flags; }

  // `faulty` is part of the name of a kernel that gives wrong results.
  Trace trace_of(int rank, const std::string& faulty = "no such kernel") {
    const auto number = [](const char* flag, int value) { return fmt::format("--{}={}", flag, value); };
    Command command{build_dir() / "bin/strain",
                    "train",
                    "--overwrite_output_dir",
                    "--save_strategy=no",
                    "--output_dir=" + folder_ / "out",
                    "--deepspeed=" + folder_ / "ds.json",
                    "--config_name=" + folder_ / "",
                    "--tokenizer_name=" + folder_ / "",
                    "--train_file=" + folder_ / "records.jsonl",
                    "--validation_file=" + folder_ / "records.jsonl",
                    "--logging_steps=1",
                    "--eval_strategy=steps",
                    "--max_eval_samples=3",
                    number("max_steps", kSteps),
                    number("eval_steps", kEvaluatedStep),
                    number("max_train_samples", setup_.ranks * setup_.accumulation * kMicroBatchSize + 3),
                    number("per_device_train_batch_size", kMicroBatchSize),
                    number("gradient_accumulation_steps", setup_.accumulation)};
    if (setup_.precision != "fp32") command.push_back("--" + setup_.precision);
    if (setup_.recompute) command.emplace_back("--recompute_layers=99");
    const std::string preload =
        fmt::format("{0}/dry_cuda.so:{0}/dry_aten.so:{0}/dry_pmix.so", (build_dir() / "tests/lib").string());
    outcome_ = run_ok(command + task_, {.environment = {{"LD_PRELOAD", preload},
                                                        {"PMIX_NAMESPACE", "dry"},
                                                        {"PMIX_RANK", std::to_string(rank)},
                                                        {"DRY_PMIX_SIZE", std::to_string(setup_.ranks)},
                                                        {"FAKE_GPU_MODEL", setup_.gpu},
                                                        {"DRY_CUDA_SUMS", kSums},
                                                        {"DRY_CUDA_FAULTY", faulty},
                                                        {"DRY_CUDA_TRACE", folder_ / "trace"}}});
    return parse_trace(contents(folder_ / "trace"));
  }

  const std::string& messages() const { return outcome_.err; }
  std::string metrics() const { return contents(folder_ / "out/metrics.jsonl"); }

 private:
  Setup setup_;
  ScratchDir folder_;
  Outcome outcome_;
  Command task_{"--task=summarization"};
};

using Calls = std::span<const Call>;

bool is(const Call& call, const char* kind, const char* name = "") {
  return call.kind == kind && call.name.find(name) != std::string::npos;
}

int count(Calls calls, const char* kind, const char* name = "") {
  return static_cast<int>(
      std::ranges::count_if(calls, [&](const Call& call) { return is(call, kind, name); }));
}

// A step or an evaluation ends with its all-reduce, so a step's update counts as part of the next one.
Calls step_of(const Trace& trace, int step) {
  std::vector<Trace::const_iterator> ends{trace.begin()};
  for (auto call = trace.begin(); call != trace.end(); ++call) {
    if (is_sum_for_host(trace, call)) ends.push_back(call + 1);
  }
  // The held-out loss is measured at the start and twice more, and one pass checks the last weights.
  REQUIRE(ends.size() == 1 + kSteps + 3 + 1);
  step += step > kEvaluatedStep ? 2 : 1;
  return {ends[step - 1], ends[step]};
}

// A rank issues no exchange in a round of a reduction in which it has no part, so consecutive exchanges count
// as one.
std::vector<std::string> collectives(const Trace& trace) {
  std::vector<std::string> names;
  for (const Call& call : trace) {
    const bool repeats = call.name == "exchange" && !names.empty() && names.back() == call.name;
    if (is(call, "collective") && !repeats) names.push_back(call.name);
  }
  return names;
}

// These two count both the memory-efficient attention kernels and the flash ones.
int fused_forward(Calls calls) {
  return count(calls, "kernel", "fmha_cutlassF") + count(calls, "kernel", "flash_fwd_kernel");
}
int fused_backward(Calls calls) {
  return count(calls, "kernel", "fmha_cutlassB") + count(calls, "kernel", "flash_bwd_dq_dk_dv");
}

void check_step(const Setup& setup, int rank, int step, Calls calls) {
  CAPTURE(step);
  const int micro_batches = step % 2 == 1 ? setup.accumulation : rank < 3 ? 1 : 0;
  CHECK(fused_forward(calls) == micro_batches * kAttentions * (setup.recompute ? 2 : 1));
  CHECK(fused_backward(calls) == micro_batches * kAttentions);
  if (step == 1 || step == kEvaluatedStep + 1) return;  // the other steps are in the steady state

  CHECK(std::ranges::count_if(calls,
                              [](const Call& call) { return is(call, "block") && call.thread == 0; }) == 1);
  // CUDA may block the host on any copy of pageable memory.
  CHECK(std::ranges::none_of(calls, [](const Call& call) {
    return std::ranges::any_of(call.uses, [](const Use& use) { return use.memory == "pageable"; });
  }));
  const bool updates = step != kSkippedStep + 1;
  CHECK((count(calls, "kernel", "adam_kernel") > 0) == (updates && setup.optimizer == "none"));
}

// The memory check asks what is free, and then the weights are uploaded.
void check_nccl_is_connected_before_memory_check(const Trace& trace) {
  const auto connects = [](const Call& call) { return is(call, "connect"); };
  const auto weights = std::find_if(std::ranges::find_if(trace, connects), trace.end(),
                                    [](const Call& call) { return is(call, "copy", "upload"); });
  const auto memory_check = std::find_if(std::reverse_iterator(weights), trace.rend(),
                                         [](const Call& call) { return is(call, "measure"); });
  REQUIRE(memory_check != trace.rend());
  CHECK(std::count_if(memory_check, trace.rend(), connects) > 0);
  CHECK(std::count_if(trace.rbegin(), memory_check, connects) == 0);
}

void check(const Setup& setup, const std::vector<int>& ranks) {
  CAPTURE(setup.stage, setup.optimizer, setup.parameters, setup.precision, setup.accumulation,
          setup.recompute);
  TracedRun traced(setup);
  std::vector<std::string> agreed;
  for (const int rank : ranks) {
    CAPTURE(rank);
    const Trace trace = traced.trace_of(rank);
    CHECK(count(trace, "opaque") == 0);
    CHECK_THAT(first_race(trace), Catch::Matchers::Equals(""));
    check_nccl_is_connected_before_memory_check(trace);
    for (int step = 1; step <= kSteps; ++step) check_step(setup, rank, step, step_of(trace, step));
    if (agreed.empty()) agreed = collectives(trace);
    CHECK(collectives(trace) == agreed);
  }
  if (setup.precision != "fp16") return;
  CHECK_THAT(traced.metrics(), has(R"("loss_scale":65536.0,"skipped":true})"
                                   "\n"
                                   R"({"step":4,)") &&
                                   has(R"("loss_scale":32768.0,"skipped":false})"
                                       "\n"
                                       R"({"step":5,)"));
}

// Removes the waits that a stream issues for the first such work of the second step.
Trace without_waits_for(Trace trace, const char* kind, const char* name) {
  const Calls step = step_of(trace, 2);
  const auto work = std::ranges::find_if(step, [&](const Call& call) { return is(call, kind, name); });
  REQUIRE(work != step.end());
  bool has_found_waits = false;  // a timer's event may come between them and the work
  for (Call* call = &trace[&*work - trace.data() - 1];; --call) {
    if (call->stream != work->stream) continue;
    if (has_found_waits && is(*call, "record")) break;
    if (!is(*call, "wait")) continue;
    call->name = "nothing";
    has_found_waits = true;
  }
  return trace;
}

}  // namespace

// The setups cover every pair of values of stage, optimizer offload, precision, accumulation and
// recomputation.
TEST_CASE(
    "busy and idle ranks agree on collectives, order their streams, block once a step and fuse attention") {
  check(GENERATE(values<Setup>({{0, "none", "none", "fp32", 1, false},
                                {0, "cpu", "none", "bf16", 2, true},
                                {0, "nvme", "none", "fp16", 2, false},
                                {1, "none", "none", "bf16", 2, false},
                                {1, "cpu", "none", "fp16", 1, true},
                                {1, "nvme", "none", "fp32", 2, true},
                                {2, "none", "none", "fp16", 2, true},
                                {2, "cpu", "none", "fp32", 2, false},
                                {2, "nvme", "none", "bf16", 1, false},
                                {3, "none", "nvme", "bf16", 1, true},
                                {3, "cpu", "none", "fp16", 2, false},
                                {3, "nvme", "cpu", "fp32", 1, false}})),
        {0, 7});
}

// Each placement also meets both values of accumulation and of recomputation.
TEST_CASE("ranks agree and order their streams at every stage, offload and precision", "[full]") {
  const int stage = GENERATE(0, 1, 2, 3);
  const char* optimizer = GENERATE("none", "cpu", "nvme");
  const std::string parameters = GENERATE("none", "cpu", "nvme");
  const int turn = GENERATE(0, 1, 2);
  const char* precision = std::array{"fp32", "bf16", "fp16"}.at(turn);
  const int accumulation = 1 + (turn + stage) % 2;
  const bool recompute = turn == stage % 3;
  if (stage == 3 || parameters == "none")
    check({stage, optimizer, parameters, precision, accumulation, recompute}, {0, 7});
}

TEST_CASE("the copies of offloaded activations and the exchanges of shared sequences are ordered") {
  TracedRun traced({3, "cpu", "none", "bf16", 2});
  traced.use_causal_model(R"("model_type": "llama")");
  traced.add_flags({"--activation_offloading", "--sequence_parallel_size=4"});
  const Trace trace = traced.trace_of(2);
  CHECK(count(trace, "opaque") == 0);
  CHECK_THAT(first_race(trace), Catch::Matchers::Equals(""));
  check_nccl_is_connected_before_memory_check(trace);
}

TEST_CASE("all eight ranks agree, and so do ranks on different nodes") {
  check({3, "none", "none", "fp16", 2}, {0, 1, 2, 3, 4, 5, 6, 7});
  check({.stage = 3, .optimizer = "cpu", .parameters = "cpu", .precision = "tf32", .ranks = 24}, {0, 19});
}

// Two replicas sum a unit with a reduce-scatter and an all-gather. A group of eight uses exchanges.
TEST_CASE("the sum over replicas happens once a step, beside the backward pass of the next layer") {
  const int stage = GENERATE(2, 3), accumulation = GENERATE(1, 2);
  CAPTURE(stage, accumulation);
  TracedRun traced({stage, "none", "none", "bf16", accumulation, false, 16});
  traced.add_flags({"--zero_shard_size=8"});
  const Trace trace = traced.trace_of(1);
  const Calls step = step_of(trace, 3);
  std::vector<int> attentions_beside;
  for (auto call = trace.begin() + (step.data() - trace.data()); &*call != &step.back(); ++call) {
    if (!is(*call, "collective", "reduce_scatter")) continue;
    attentions_beside.push_back(fused_backward(work_beside(trace, call)));
  }
  // The units are two decoder layers, two encoder layers and the embedding. Only the last two have no layer
  // left.
  REQUIRE(attentions_beside.size() == 5);
  for (int unit = 0; unit < 3; ++unit) CHECK(attentions_beside[unit] > 0);
}

// NCCL picks other algorithms on an H100, and between nodes it has other buffers for its peers.
TEST_CASE("NCCL takes no memory after the memory check, on any GPU and for any communication_data_type") {
  check({.stage = 3,
         .optimizer = "none",
         .parameters = "none",
         .precision = "bf16",
         .wire = "fp32",
         .gpu = "H100"},
        {1});
  check({.stage = 2,
         .optimizer = "cpu",
         .parameters = "none",
         .precision = "fp32",
         .accumulation = 1,
         .ranks = 24,
         .wire = "bf16"},
        {9});
}

TEST_CASE("the check of the streams' order fails without a wait that is needed") {
  const Trace trace = TracedRun({3, "none", "none", "bf16", 2}).trace_of(0);
  REQUIRE(first_race(trace).empty());
  CHECK_THAT(first_race(without_waits_for(trace, "collective", "all_gather")),
             has("all_gather") && has("overtake within"));
  CHECK_THAT(first_race(without_waits_for(trace, "collective", "exchange")),
             Catch::Matchers::StartsWith("exchange"));
  CHECK_THAT(first_race(without_waits_for(trace, "kernel", "accumulate_kernel")),
             has("accumulate_kernel") && has("sum_terms_kernel"));
  CHECK_THAT(first_race(without_waits_for(trace, "kernel", "fmha_cutlassF")),
             has("stream 0) may overtake all_gather"));
}

TEST_CASE("a thread's wait orders its later work, and another thread's only in pinned memory") {
  const auto race = [](const char* memory, const char* between) {
    return first_race(parse_trace(
        fmt::format("0 1 copy a w {0} 100 8\n0 1 record e\n{1}0 2 copy b r {0} 107 8\n", memory, between)));
  };
  CHECK(race("pinned", "") == "b (line 3, stream 2) may overtake a (line 1, stream 1) in pinned memory");
  CHECK(race("device", "0 0 block e\n").empty());
  CHECK(race("pinned", "9 0 block e\n").empty());
  CHECK_FALSE(race("device", "9 0 block e\n").empty());
  CHECK_FALSE(race("device", "0 3 record e\n0 2 wait e\n").empty());
}

TEST_CASE("a kernel that is wrong at start-up is reported, and ATen's operators take its place") {
  const std::array<std::pair<std::string, std::string>, 5> kernels{{{"dropout", "DropoutAdd"},
                                                                    {"activation", "8Activate"},
                                                                    {"rotation", "Rotate"},
                                                                    {"loss", "CrossEntropy"},
                                                                    {"optimizer", "adam_kernel"}}};
  const auto [name, faulty] = GENERATE_COPY(from_range(kernels));
  TracedRun traced({2, "none", "none", "bf16"});
  if (name == "rotation") traced.use_causal_model(R"("model_type": "llama")");
  const Trace sound = traced.trace_of(0);
  CHECK_THAT(traced.messages(), !has("fused"));
  const Trace trace = traced.trace_of(0, faulty);
  CHECK_THAT(traced.messages(), has("the fused " + name + " kernel is off by"));
  CHECK_THAT(first_race(trace), Catch::Matchers::Equals(""));

  const Calls with = step_of(sound, 3), without = step_of(trace, 3);
  CHECK(count(with, "kernel", faulty.c_str()) > 0);
  for (const auto& [other, symbol] : kernels)
    CHECK(count(without, "kernel", symbol.c_str()) ==
          (other == name ? 0 : count(with, "kernel", symbol.c_str())));
  CHECK(count(without, "kernel") > count(with, "kernel"));
}

TEST_CASE("heads of an odd width stay on the fused kernels") {
  TracedRun traced({2, "none", "none", "bf16"});
  traced.set_in_model("d_kv", "16", "5");
  const Trace trace = traced.trace_of(0);
  CHECK(fused_forward(step_of(trace, 1)) == kAttentions);
}

TEST_CASE("causal models order their streams too, and in 16 bits all their attention is flash attention") {
  const std::string precision = GENERATE("bf16", "fp32");
  TracedRun traced({3, "cpu", "none", precision, 1, true});
  traced.use_causal_model(
      GENERATE(R"("model_type": "btlm", "position_embedding_type": "alibi", "activation_function": "swiglu")",
               R"("model_type": "mistral", "sliding_window": 5)", R"("model_type": "qwen3", "head_dim": 6)"));
  const Trace trace = traced.trace_of(0);
  CHECK_THAT(first_race(trace), Catch::Matchers::Equals(""));
  const Calls step = step_of(trace, 3);
  CHECK(fused_forward(step) == 2 * 2);
  CHECK(fused_backward(step) == 2);
  CHECK(count(step, "kernel", "flash_fwd_kernel") == (precision == "bf16" ? 2 * 2 : 0));
  CHECK(std::ranges::count_if(step, [](const Call& call) { return is(call, "block") && call.thread == 0; }) ==
        1);
}

// In the third step rank 0 has records, and in the fourth rank 7 has none.
TEST_CASE("with experts an H100 blocks once a step, and an A100 also once for each layer that it runs") {
  const std::string gpu = GENERATE("H100", "A100");
  TracedRun traced({.stage = 3,
                    .optimizer = "none",
                    .parameters = "none",
                    .precision = "bf16",
                    .recompute = true,
                    .gpu = gpu});
  traced.use_causal_model(R"("model_type": "qwen3_moe", "num_experts": 6, "num_experts_per_tok": 2,
      "moe_intermediate_size": 20, "output_router_logits": true)");
  const Trace trace = traced.trace_of(0);
  CHECK_THAT(first_race(trace), Catch::Matchers::Equals(""));
  CHECK(collectives(trace) == collectives(traced.trace_of(7)));
  const Calls step = step_of(trace, 3);
  CHECK(std::ranges::count_if(step, [](const Call& call) { return is(call, "block") && call.thread == 0; }) ==
        (gpu == "H100" ? 1 : 1 + 2 * 2));
  // Each of the two layers has two grouped GEMMs, one when it is recomputed, and four in its backward pass.
  // The activation is not recomputed either, since its backward kernel makes its result again.
  CHECK(count(step, "kernel", "GroupProblemShape") == (gpu == "H100" ? 2 * (2 + 1 + 4) : 0));
  CHECK(count(step, "kernel", "GateExperts") == 2 * 2);

  const Trace with_fault = traced.trace_of(0, "GateExperts");
  CHECK_THAT(traced.messages(), has("the fused experts kernel is off by"));
  CHECK(count(step_of(with_fault, 3), "kernel", "GateExperts") == 0);
}

}  // namespace strain::test
