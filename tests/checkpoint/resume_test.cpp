#include <csignal>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "trainer/checkpoint/catalog.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// Only the order of the fp32 sums depends on the number of ranks.
constexpr double kTolerance = 1e-5;

Command engine(const Runs& runs, int stage, const std::string& optimizer,
               const std::string& parameters = "none") {
  // In fp16 the first steps overflow, and the scale then grows until another step overflows.
  const std::string config = fmt::format(
      R"({{"fp16": {{"enabled": "auto", "initial_scale_power": 19, "loss_scale_window": 2}},
           "zero_optimization": {{"stage": {1}, "offload_optimizer": {{"device": "{2}", "nvme_path": "{0}"}},
                                                "offload_param": {{"device": "{3}", "nvme_path": "{0}"}}}}}})",
      runs.path().string(), stage, optimizer, parameters);
  return {"--deepspeed", runs.write("ds.json", config)};
}

void check_bit_for_bit(const Runs& runs, int ranks, Command flags, const std::vector<int64_t>& steps) {
  flags = flags + Command{"--validation_file",     runs / "records.jsonl", "--max_eval_samples=4",
                          "--eval_strategy=steps", "--eval_steps=2",       "--eval_on_start"};
  runs.train_ok(ranks, "unbroken", flags);
  const RunTotals unbroken = read_manifest(runs / "unbroken/checkpoint-12").run.totals;
  for (const int64_t step : steps) {
    CAPTURE(step);
    runs.copy_cut_short("unbroken", "resumed", step);
    CHECK_THAT(runs.train_ok(ranks, "resumed", flags).out, has(fmt::format("after step {}, from", step)));
    CHECK(runs.files("resumed", ".safetensors") == runs.files("unbroken", ".safetensors"));
    CHECK(exact(runs.metrics("resumed")) == exact(runs.metrics("unbroken")));
    CHECK(contents(runs / "resumed/eval.jsonl") == contents(runs / "unbroken/eval.jsonl"));
    const RunTotals resumed = read_manifest(runs / "resumed/checkpoint-12").run.totals;
    CHECK(resumed.loss_sum == unbroken.loss_sum);
    CHECK(resumed.tokens == unbroken.tokens);
  }
}

TEST_CASE("a resumed run matches an uninterrupted one bit for bit, in bf16 on two ranks") {
  const Runs runs;
  check_bit_for_bit(runs, 2, engine(runs, 2, "cpu") + Command{"--bf16", "--save_steps=5"}, {5});
}

TEST_CASE("a resumed run matches an uninterrupted one bit for bit, through fp16's skipped steps") {
  const Runs runs;
  check_bit_for_bit(runs, 1, engine(runs, 3, "nvme", "nvme") + Command{"--fp16", "--save_steps=1"},
                    {1, 7, 12});
  const std::vector<Line> lines = runs.metrics("unbroken");
  CHECK_THAT(lines[1].exact, has(R"("skipped":true)"));
  CHECK_THAT(lines[6].exact, has(R"("skipped":false)"));
}

TEST_CASE("resuming is bit for bit with frozen and stacked weights, and with masks drawn at each step") {
  const auto [task, config] = GENERATE(table<std::string, std::string>(
      {{"clm",
        R"({"model_type": "btlm", "vocab_size": 96, "n_embd": 42, "n_layer": 2, "n_head": 6, "n_inner": 53, "n_positions": 32,
                   "activation_function": "swiglu", "position_embedding_type": "alibi", "bos_token_id": 1, "eos_token_id": 1})"},
       {"mlm",
        R"({"model_type": "bert", "vocab_size": 96, "hidden_size": 42, "num_hidden_layers": 2, "num_attention_heads": 3,
                   "intermediate_size": 53, "max_position_embeddings": 32})"}}));
  CAPTURE(task);
  Runs runs;
  runs.write("config.json", config);
  runs.write("tokenizer_config.json",
             R"({"eos_token": "</s>", "pad_token": "<pad>", "mask_token": "<unk>"})");
  runs.task = {"--task", task, "--max_seq_length=32"};
  check_bit_for_bit(runs, 1, {"--bf16", "--zero_stage=3"}, {8});
}

TEST_CASE("saving and resuming take no more memory than training, apart from a background save's copy") {
  const Runs runs;
  runs.replace("config.json", "\"d_model\": 64", "\"d_model\": 256");
  runs.replace("config.json", "\"d_ff\": 128", "\"d_ff\": 2048");
  const auto peak_mib = [&](const std::string& output, const Command& flags) {
    runs.train_ok(
        1, output,
        Command{"--save_steps=1", "--max_steps=2", "--max_train_samples=2", "--bf16", "--zero_stage=3"} +
            flags,
        {"time", "--format=%M", "--output", runs / "peak"});
    return std::stod(contents(runs / "peak")) / 1024;
  };
  const double training = peak_mib("plain", {"--save_strategy=no"});
  const double background = peak_mib("out", {});
  const double checkpoint = static_cast<double>(read_manifest(runs / "out/checkpoint-2").bytes()) / (1 << 20);
  CHECK(background - training == Approx(checkpoint).epsilon(0.25));
  CHECK(peak_mib("out", {"--max_steps=4", "--save_in_background=false"}) - training < checkpoint / 8);
}

TEST_CASE("resuming is bit for bit at every stage, offload and precision", "[full]") {
  const int stage = GENERATE(1, 2, 3);
  const int variant = GENERATE(0, 1, 2);
  const std::array offloads{"none", "cpu", "nvme"}, precisions{"--bf16=false", "--bf16", "--fp16"};
  CAPTURE(stage, variant);
  const Runs runs;
  check_bit_for_bit(runs, 1 + (stage + 2 * variant) % 3,
                    engine(runs, stage, offloads.at(variant), offloads.at((variant + 1) % 3)) +
                        Command{precisions.at((stage + variant) % 3), "--gradient_accumulation_steps=2",
                                "--per_device_train_batch_size=2",
                                variant == 1 ? "--save_in_background=false" : "--recompute_layers=99"},
                    {4, 8});
}

TEST_CASE("resuming with other ranks, stages and offloading keeps the batch, the records and the losses") {
  const Runs runs;
  // Seven records divide unevenly among two or three ranks. The configuration itself is valid only for one
  // rank.
  const Command flags{"--per_device_train_batch_size=7", "--deepspeed",
                      runs.write("ds.json", R"({"train_batch_size": 7})")};
  runs.train_ok(1, "unbroken", flags);
  runs.copy_cut_short("unbroken", "resumed", 4);
  const Outcome on_three = runs.train_ok(3, "resumed", flags + Command{"--zero_stage=3"});
  CHECK_THAT(on_three.out, has("global batch 7 (3 per micro-batch)"));
  CHECK(distance(runs.metrics("resumed"), runs.metrics("unbroken")) < kTolerance);
  runs.copy_cut_short("resumed", "again", 8);
  runs.train_ok(2, "again", flags + Command{"--zero_stage=2", "--offload=cpu"});
  CHECK(distance(runs.metrics("again"), runs.metrics("unbroken")) < kTolerance);
}

TEST_CASE("fewer ranks resume by accumulating gradients, and write the same checkpoint files") {
  const Runs runs;
  // Tensors of odd sizes leave gaps in the flat buffers, which the files do not have.
  runs.replace("config.json", "\"d_model\": 64", "\"d_model\": 21");
  // The step overflows, and so changes nothing.
  runs.write("stuck.json", R"({"fp16": {"enabled": true, "initial_scale_power": 100}})");
  const Command flags{"--per_device_train_batch_size=2", "--max_steps=4"};
  runs.train_ok(3, "out", flags + Command{"--zero_stage=3"});
  const Outcome alone =
      runs.train_ok(1, "out",
                    flags + Command{"--max_steps=5", "--deepspeed", runs / "stuck.json", "--accept_changes",
                                    "--max_grad_norm=1", "--offload=nvme"});
  CHECK_THAT(alone.out, has("global batch 6 (2 per micro-batch)"));
  REQUIRE_THAT(alone.err, has("step 5 is skipped"));
  CHECK(runs.files("out/checkpoint-4", ".safetensors").size() == 15);
  CHECK(runs.files("out/checkpoint-5", ".safetensors") == runs.files("out/checkpoint-4", ".safetensors"));
}

TEST_CASE("a setting that changes the results stops a resume and shows both values, until it is accepted") {
  Runs runs;
  runs.train_ok(1, "finished");
  runs.train_ok(1, "model", {"--max_steps=1"});
  runs.copy_cut_short("finished", "out", 4);
  const auto before = runs.files("out");
  const auto refusal = [&](const Command& flags) {
    const Outcome outcome = runs.train(1, "out", flags);
    CHECK(outcome.status == 1);
    CHECK(runs.files("out") == before);
    REQUIRE(errors(outcome).size() == 1);
    return errors(outcome)[0];
  };
  CHECK_THAT(refusal({"--learning_rate=0.002", "--warmup_steps=3", "--seed=7", "--bf16",
                      "--per_device_train_batch_size=5", "--adam_beta2=0.95"}),
             has("learning_rate was 0.003, and is now 0.002") && has("warmup_steps was 2, and is now 3") &&
                 has("seed was 42, and is now 7") && has("precision was fp32, and is now bf16") &&
                 has("train_batch_size was 6, and is now 5") &&
                 has("adam_beta2 was 0.999, and is now 0.95") && has("--accept_changes"));
  CHECK_THAT(refusal({"--model_name_or_path", runs / "model", "--lr_scheduler_type=cosine"}),
             has("the starting weights was random, and is now digest") && has("linear") && has("cosine"));
  runs.write("other.jsonl", contents(runs / "records.jsonl"));
  runs.replace("other.jsonl", "\"summary\": \"", "\"summary\": \"ba ");
  runs.train_file = runs / "other.jsonl";
  CHECK_THAT(refusal({}), has("the training data") && has("records.jsonl") && has("other.jsonl"));
  runs.train_file = runs / "records.jsonl";
  runs.replace("config.json", "\"d_ff\": 128", "\"d_ff\": 96");
  CHECK_THAT(refusal({}), has("d_ff was 128, and is now 96"));
  CHECK_THAT(refusal({"--accept_changes"}), has("has the shape [128, 64] there, and has the shape [96, 64]"));
  runs.replace("config.json", "\"d_ff\": 96", "\"d_ff\": 128");

  CHECK_THAT(runs.train_ok(1, "out", {"--learning_rate=0.006", "--accept_changes"}).err,
             has("was 0.003, and is now 0.006"));
  CHECK(runs.metrics("out").at(4).learning_rate == 2 * runs.metrics("finished").at(4).learning_rate);
}

TEST_CASE("the same records in another file are the same data") {
  Runs runs;
  runs.train_ok(1, "out", {"--max_steps=4"});
  runs.train_file = runs.write("moved.jsonl", contents(runs / "records.jsonl"));
  CHECK_THAT(runs.train_ok(1, "out").out, has("after step 4"));
}

TEST_CASE("a new batch size goes on from the same record, to the end of the same epoch") {
  const Runs runs;
  const Command by_epochs{"--max_steps=-1", "--num_train_epochs=2", "--save_steps=1"};
  runs.train_ok(1, "singly", by_epochs + Command{"--per_device_train_batch_size=1", "--save_strategy=no"});
  runs.train_ok(1, "finished", by_epochs);
  runs.copy_cut_short("finished", "out", 2);
  runs.train_ok(
      1, "out",
      by_epochs + Command{"--per_device_train_batch_size=5", "--accept_changes", "--save_strategy=epoch"});
  const std::vector<Line> singly = runs.metrics("singly"), lines = runs.metrics("out");
  const std::vector<int> sizes{6, 6, 5, 5, 1, 5, 5, 5, 5, 3};
  REQUIRE(lines.size() == sizes.size());
  size_t record = 0;
  for (size_t step = 0; step < sizes.size(); ++step) {
    int64_t tokens = 0;
    for (int taken = 0; taken < sizes[step]; ++taken) tokens += singly.at(record++).tokens;
    CHECK(lines[step].tokens == tokens);
  }
  CHECK(lines[4].epoch == 1);
  CHECK(lines.back().epoch == 2);
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{1, 2, 5, 10});
}

TEST_CASE("a signal to one rank or to all makes every rank save the same step and stop") {
  const Runs runs;
  const Command flags{"--save_strategy=no", "--per_device_train_batch_size=3"};
  runs.train_ok(2, "unbroken", flags);
  for (const auto& [signal, victim] : {std::pair{SIGUSR1, 1}, {SIGTERM, -1}}) {
    const Outcome stopped = runs.train(2, "out", flags, runs.with(signal_at_step(2, signal, victim)));
    INFO(stopped.out << stopped.err);
    CHECK(stopped.status == kStopped);
    CHECK(errors(stopped).empty());
    CHECK(runs.checkpoints("out").back() == runs.metrics("out").back().step);
    CHECK_FALSE(fs::exists(runs / "out/model.safetensors"));
  }
  runs.train_ok(2, "out", flags);
  CHECK(exact(runs.metrics("out")) == exact(runs.metrics("unbroken")));
  CHECK(contents(runs / "out/model.safetensors") == contents(runs / "unbroken/model.safetensors"));
}

TEST_CASE("the stored checkpoint of format 1 resumes, and gives the losses of the release that wrote it") {
  const fs::path stored = source_dir() / "tests/checkpoint/format-1";
  Runs runs;
  runs.train_file = stored / "records.jsonl";
  runs.write("unbroken/metrics.jsonl", contents(stored / "later-steps.jsonl"));
  runs.train_ok(
      1, "out",
      {"--resume_from_checkpoint", stored / "checkpoint-3", "--config_name", stored / "checkpoint-3",
       "--tokenizer_name", stored / "checkpoint-3", "--no_shuffle", "--per_device_train_batch_size=2",
       "--max_steps=6", "--learning_rate=0.1", "--accept_changes"});
  CHECK(distance(runs.metrics("out"), runs.metrics("unbroken")) < kTolerance);
}

TEST_CASE("transformers loads a checkpoint as it is, and Python confirms the manifest") {
  const Runs runs;
  runs.train_ok(3, "out", {"--max_steps=4", "--zero_stage=3", "--bf16"});
  CHECK(run_ok({python(), source_dir() / "tests/checkpoint/read_checkpoint.py", runs / "out/checkpoint-4",
                runs / "out"})
            .out == "the same\n");
}

}  // namespace
}  // namespace strain::test
