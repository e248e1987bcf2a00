#include <cmath>
#include <random>

#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

struct Mistake {
  std::string configuration;
  std::string message;
  std::string flags;
};

void check_refused(const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    INFO(mistake.configuration);
    CHECK_THROWS_WITH(configured(mistake.configuration, mistake.flags),
                      has("ds.json") && has(mistake.message));
  }
}

const std::string all_auto = R"({
  "bf16": {"enabled": "auto"}, "fp16": {"enabled": "auto"},
  "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": "auto", "eps": "auto", "weight_decay": "auto"}},
  "scheduler": {"type": "WarmupDecayLR", "params": {"warmup_min_lr": "auto", "warmup_max_lr": "auto",
                                                    "warmup_num_steps": "auto", "total_num_steps": "auto"}},
  "zero_optimization": {"stage": 2, "reduce_bucket_size": "auto"}, "gradient_clipping": "auto",
  "train_batch_size": "auto", "train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto"
})";

TEST_CASE("every way of writing a configuration gives the same settings") {
  for (const char* text : {
           R"({"train_batch_size": 50, "bf16": {"enabled": true}})",
           R"({"train_batch_size": "50", "bf16": {"enabled": "true"},})",
           R"({"train_batch_size": 5e1 /* why */, 'bfloat16': {'enabled': True}})",
           R"({"train\u005fbatch_size": 50.0, "bf16": {"enabled": '''true'''}, "x": "a\"#\\"})",
           "# no braces\ntrain_batch_size: 50 // why\nname: a, b} # c\nbf16: {\n  enabled: true\n}",
           "{\r\n\"train_batch_size\": 50\r\n\"bf16\": {\"enabled\": true}\r\n}\r\n",
           "{\r\u00A0\u00A0\"train_batch_size\": 50 # why\r\"bf16\": {\"enabled\": true}}",
       }) {
    INFO(text);
    const Settings settings = configured(text);
    CHECK(settings.batch.global_size == 50);
    CHECK(settings.precision == DType::kBf16);
  }
}

TEST_CASE("a path keeps the characters that Python's json module escapes") {
  const Settings settings = configured(
      R"({"tensorboard": {"enabled": true, "output_path": "jos\u00e9", "job_name": "\ud83d\ude80"}})");
  CHECK(settings.monitors.tensorboard_folder == "jos\u00e9/\U0001F680");
}

TEST_CASE("a broken configuration gets its line and cause") {
  check_refused({
      {"", "line 1: there are no settings"},
      {"[1]", "this is a list"},
      {"{\n\"a\": {\n\"b\": 1\n}", "bracket opened on line 1 is not closed"},
      {"{\"a\": 1}\n}", "line 2: text follows"},
      {"{\r\n\"a\": 1,\r\n\"a\": 2}", "line 3: duplicate key \"a\", already given on line 2"},
      {"{\n\"a\": \"b\n}", "line 2: a string is not closed"},
      {"{\"a\" 1}", "no colon"},
      {"{\"a\": ,}", "a value is missing"},
      {"{\"a\": 1,,}", "found , where a key should be"},
      {"{\"a\": 1 \"gradient_clipping\": 2\n}", "swallows the next key"},
      {"{\u201Ca\u201D: 1}", "typographic quote"},
      {R"({"a": "C:\data"})", "unknown escape"},
      {R"({"a": "\ud83d\u0041"})", "is no character"},
      {R"({"a": "b\u0000"})", "is no character"},
      {"{/* \n", "comment never ends"},
      {"a: " + std::string(100000, '['), "levels of nesting"},
      {"{}" + std::string(1 << 20, ' '), "1 MiB"},
      {"{\n\"train_batch_size\": SIZE,\n}", "line 2: train_batch_size is \"SIZE,\""},
      {R"({"gradient_clipping": "nan"})", "a finite number"},
      {R"({"gradient_clipping": [1]})", "a finite number"},
      {R"({"bf16": true})", R"(Make it an object: {"enabled": ...})"},
      {R"({"zero_optimization": 2})", R"({"stage": 2})"},
      {R"({"optimizer": {"params": {"lr": 1}}})", "names no type"},
      {R"({"optimizer": {"type": "Adam", "params": {"betas": [0.9]}}})", "a list of 2"},
      {R"({"scheduler": {"type": "OneCycle"}})", "cycle_min_lr"},
      {R"({"bf16": {"enabled": true}, "fp16": {"enabled": true}})", "one precision"},
      {R"({"zero_optimization": {"cpu_offload": true, "offload_optimizer": {"device": "cpu"}}})",
       "Remove one"},
  });
  CHECK_THROWS_WITH(resolve_settings(train("--deepspeed absent.json").engine, 1), has("absent.json"));
  CHECK_THROWS_WITH(
      configured(R"({"train_micro_batch_size_per_gpu": 2e9, "gradient_accumulation_steps": 2e9})", "", 8),
      has("a batch of more than"));
}

TEST_CASE("a key set to auto takes its flag, or that flag's default") {
  const Settings plain = configured(all_auto, "", 2);
  CHECK(plain.precision == DType::kFp32);
  CHECK(plain.batch.global_size == 16);
  CHECK(plain.schedule(4, 10) == 5e-5);
  CHECK(plain.max_grad_norm == 1);

  const Settings flagged =
      configured(all_auto,
                 "--bf16 --learning_rate 0.5 --warmup_ratio 0.2 --adam_beta2 0.9 --weight_decay 0.1 "
                 "--max_grad_norm 3 --per_device_train_batch_size 2 --gradient_accumulation_steps 3",
                 2);
  CHECK(flagged.precision == DType::kBf16);
  CHECK(flagged.batch.global_size == 12);
  CHECK(flagged.schedule(3, 20) == Approx(0.25));   // ln 2 / ln 4 of the peak
  CHECK(flagged.schedule(14, 20) == Approx(0.25));  // halfway down
  CHECK(flagged.betas(1) == std::pair(0.9, 0.9));
  CHECK(flagged.adam.weight_decay == 0.1);
  CHECK(flagged.adam.decay_everything);
  CHECK(flagged.max_grad_norm == 3);
}

TEST_CASE("a warmup_max_lr of auto is the optimizer's learning rate") {
  const Settings settings = configured(
      "optimizer: {type: 'Adam', params: {lr: 0.5}}, "
      "scheduler: {type: 'WarmupLR', params: {warmup_max_lr: 'auto', warmup_num_steps: 2}}");
  CHECK(settings.schedule(5, 9) == 0.5);
}

TEST_CASE("a flag fills in what the file leaves out") {
  CHECK(configured(R"({"train_batch_size": 24})", "--per_device_train_batch_size 4", 2).batch.accumulation ==
        3);
  CHECK(configured(R"({"optimizer": {"type": "Adam"}})", "--learning_rate 2").schedule(1, 9) == 2);
  CHECK(configured("{}", "--bf16").precision == DType::kBf16);
}

TEST_CASE("a flag that contradicts the file is an error that shows both") {
  const auto warmup = [](const std::string& params) {
    return "scheduler: {type: 'WarmupLR', params: {" + params + "}}";
  };
  const std::string cycle = "scheduler: {type: 'OneCycle', params: {cycle_min_lr: 1, cycle_max_lr: 2}}";
  check_refused({
      {"gradient_clipping: 2", "gradient_clipping is 2, but the command line has --max_grad_norm 3",
       "--max_grad_norm 3"},
      {"train_micro_batch_size_per_gpu: 2", "--per_device_train_batch_size 4",
       "--per_device_train_batch_size 4"},
      {"train_batch_size: 6", "not a multiple of --gradient_accumulation_steps 4 x 1 rank",
       "--gradient_accumulation_steps 4"},
      {"bf16: {enabled: false}", "--bf16 true", "--bf16"},
      {"fp16: {enabled: true}", "--bf16 is given", "--bf16"},
      {"optimizer: {type: 'Adam', params: {betas: [0.9, 0.95]}}", "betas[1] is 0.95", "--adam_beta2 0.99"},
      {warmup("warmup_max_lr: 1"), "--learning_rate 2", "--learning_rate 2"},
      {warmup("warmup_num_steps: 5"), "--warmup_steps 6", "--warmup_steps 6"},
      {warmup("warmup_num_steps: 0"), "--warmup_ratio 0.1", "--warmup_ratio 0.1"},
      {warmup(""), "--lr_scheduler_type cosine", "--lr_scheduler_type cosine"},
      {cycle, "--warmup_steps 6", "--warmup_steps 6"},
      {cycle, "cycle_momentum", "--adam_beta1 0.5"},
  });
  CHECK(configured("gradient_clipping: '2.0'", "--max_grad_norm 2").max_grad_norm == 2);
}

TEST_CASE("an unsupported feature is refused only if it is turned on") {
  check_refused({
      {"optimizer: {type: 'Lamb'}", "\"Lamb\""},
      {"scheduler: {type: 'LRRangeTest'}", "\"LRRangeTest\""},
      {"tensor_parallel: {autotp_size: 2}", "tensor parallelism"},
      {"pipeline: {stages: 2}", "pipeline parallelism"},
      {"zero_optimization: {zero_quantized_weights: true}", "quantized weights"},
      {"sparse_attention: {mode: 'fixed'}", "sparse attention"},
      {"compression_training: {a: {shared_parameters: {enabled: false}}, b: {enabled: true}}", "compression"},
  });
  const Settings off = configured(
      "tensor_parallel: {autotp_size: 1}, amp: {enabled: false, opt_level: 'O2'}, "
      "compression_training: {a: {shared_parameters: {enabled: false}}}");
  CHECK_THAT(lines(off.notes),
             has("without effect here: tensor_parallel.autotp_size, amp, compression_training"));
}

TEST_CASE("the offload flag moves the parameters only where the file offloads them") {
  const std::string text =
      "aio: {block_size: 8}, zero_optimization: {stage: 3, stage3_max_live_parameters: 9, "
      "offload_optimizer: {device: 'nvme', nvme_path: '/a'}, offload_param: {device: 'cpu', nvme_path: "
      "'/b'}}";
  const Settings plain = configured(text);
  CHECK((plain.zero.optimizer == Offload::kNvme && plain.zero.parameters == Offload::kCpu));
  CHECK(
      plain.notes.back().ends_with("without effect here: aio, zero_optimization.stage3_max_live_parameters, "
                                   "zero_optimization.offload_param.nvme_path"));

  const Settings moved = configured(text, "--offload nvme");
  CHECK(moved.zero.parameter_folder == "/b");
  CHECK_THAT(lines(moved.notes), has("--offload nvme overrides parameter offload \"cpu\""));

  const Settings lower = configured(text, "--zero_stage 2 --offload cpu");
  CHECK((lower.zero.optimizer == Offload::kCpu && lower.zero.parameters == Offload::kNone));
  CHECK_THAT(lines(lower.notes), has("--offload cpu overrides optimizer offload \"nvme\""));
  CHECK(configured("{}", "--zero_stage 3 --offload cpu").zero.parameters == Offload::kNone);
}

TEST_CASE("the loss scale's keys are reported as used only if they have an effect") {
  const std::string keys = "initial_scale_power: 4, min_loss_scale: 2}";
  const Settings dynamic = configured("fp16: {enabled: 'auto', loss_scale: 0, " + keys, "--fp16");
  CHECK((dynamic.loss_scale.dynamic && dynamic.loss_scale.initial == 16 && dynamic.loss_scale.minimum == 2));
  CHECK_THAT(lines(dynamic.notes), !has("without effect"));

  const Settings fixed = configured("fp16: {enabled: true, loss_scale: 128, " + keys);
  CHECK((!fixed.loss_scale.dynamic && fixed.loss_scale.initial == 128));
  CHECK_THAT(lines(fixed.notes), has("without effect here: fp16.{initial_scale_power, min_loss_scale}"));
  CHECK_THAT(lines(configured("fp16: {loss_scale: 8}").notes), has("without effect here: fp16.loss_scale"));

  CHECK(configured("torch_autocast: {enabled: true, dtype: 'float16'}").precision == DType::kFp16);
  check_refused({{"fp16: {enabled: true, loss_scale_window: 0}", "from 1"},
                 {"fp16: {enabled: true, initial_scale_power: 65536}", "from 0 to 127"}});
}

TEST_CASE(
    "communication_data_type and the older fp32_allreduce choose the type in which gradients are sent") {
  CHECK(!configured("communication_data_type: null, fp32_allreduce: false").communication_dtype);
  for (const DType dtype : {DType::kFp32, DType::kBf16, DType::kFp16}) {
    const Settings settings = configured(fmt::format("communication_data_type: '{}'", name_of(dtype)));
    CHECK(settings.communication_dtype == dtype);
    CHECK_THAT(lines(settings.notes), has("used: communication_data_type"));
  }
  const Settings old = configured("fp32_allreduce: true");
  CHECK(old.communication_dtype == DType::kFp32);
  CHECK_THAT(lines(old.notes), has("translated: fp32_allreduce"));

  const Settings both = configured("fp32_allreduce: true, communication_data_type: 'BF16'");
  CHECK(both.communication_dtype == DType::kBf16);
  CHECK_THAT(lines(both.notes), has("without effect here: fp32_allreduce"));
  check_refused({{"communication_data_type: 'int8'", R"("fp32", "bf16" or "fp16")"}});
}

TEST_CASE("each key is reported as used or translated or without effect") {
  const Settings settings = configured(R"({"_comment": "", "train_batch_size": 8, "steps_per_print": 1,
      "zero_optimization": {"stage": 2, "cpu_offload": true, "overlap_comm": true, "reduce_scatter": true}})");
  CHECK(settings.zero.optimizer == Offload::kCpu);
  REQUIRE(settings.notes.size() == 3);
  CHECK(settings.notes[0].ends_with(": used: train_batch_size, zero_optimization.stage"));
  CHECK_THAT(settings.notes[1], has(": translated: zero_optimization.cpu_offload (read as"));
  CHECK(settings.notes[2].ends_with(
      "here: _comment, steps_per_print, zero_optimization.{overlap_comm, reduce_scatter}"));
  CHECK(configured("zero_optimization: true").zero.stage == 1);
}

TEST_CASE("a misspelt or misplaced key gets a warning that names the right one") {
  for (const Mistake& mistake : std::vector<Mistake>{
           {"\ngradient_cliping: 1",
            "line 2: warning: unknown key gradient_cliping has no effect. Did you mean gradient_clipping?"},
           {"zero_optimisation: {stage: 2}", "Did you mean zero_optimization?"},
           {"BF16: {enabled: true}", "Did you mean bf16?"},
           {"offload_optimizer: {device: 'cpu'}", "Did you mean offload_optimizer inside zero_optimization?"},
           {"'zero_optimization.stage': 2", "Did you mean stage inside zero_optimization?"},
           {"zero_optimization: {gradient_clipping: 2}", "Did you mean gradient_clipping at the top level?"},
           {"optimizer: {type: 'Adam', lr: 2}", "Did you mean lr inside optimizer.params?"},
           {"optimizer: {type: 'Adam', params: {learning_rate: 2}}", "Did you mean lr?"},
           {"torch_autocast: {enable: true}", "Did you mean enabled?"},
           {"tensor_parallel: {autotp_sise: 2}", "Did you mean autotp_size?"},
           {"xyzzy: 1", "See strain-config(5)"},
       }) {
    CHECK_THAT(lines(configured(mistake.configuration).notes), has(mistake.message));
  }
  std::string many;
  for (int key = 0; key < 5000; ++key) many += fmt::format("k{}: 1\n", key);
  CHECK(configured(many).notes.size() == 11);
}

TEST_CASE("a damaged configuration gives settings or an Error that names it") {
  std::mt19937 random(1);
  const std::string alphabet = "{}[],:\"'#/*\\\n 0-e.x";
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string text = all_auto;
    const size_t place = random() % text.size();
    const size_t length = random() % 12;
    text.replace(place, length, 1, alphabet[random() % alphabet.size()]);
    INFO(text);
    try {
      const double rate = configured(text).schedule(5, 10);
      CHECK(std::isfinite(rate));
    } catch (const Error& error) {
      ++refused;
      CHECK_THAT(error.what(), has("ds.json, line "));
    }
  }
  CHECK(refused > 100);
}

}  // namespace
}  // namespace strain::test
