#include "trainer/config/resolve.h"

#include <cmath>

#include "trainer/config/config_file.h"
#include "trainer/config/key_report.h"
#include "trainer/config/resolve_activations.h"
#include "trainer/config/resolve_monitors.h"
#include "trainer/config/resolve_optimizer.h"
#include "trainer/io/file.h"

namespace strain {
namespace config {
namespace {

// Holds whether a precision is on, and the key or flag that says so, for use in messages.
using Switch = Override<bool>;

constexpr Range kScalePower{0, 127, true, "a whole number from 0 to 127"};

int read_stage(ConfigFile& file, const EngineFlags& flags) {
  const Entry section = file.peek("zero_optimization");
  const bool is_switch = section.is_set() && section.value()->kind == Value::Kind::kScalar;
  if (is_switch && !to_boolean(section.value()->text)) section.reject(R"(an object, such as {"stage": 2})");
  const Entry entry = is_switch ? section : file.read("zero_optimization.stage");
  const int stage = is_switch ? static_cast<int>(entry.boolean() == true)
                              : static_cast<int>(entry.number(kStage).value_or(0));
  if (is_switch) file.mark_translated(entry, fmt::format("stage {}", stage));
  if (flags.zero_stage && flags.zero_stage->value != stage) file.mark_no_effect(entry, "overridden");
  return stage;
}

// `entry` is an offload section's "device", or the boolean that older configurations use, such as
// cpu_offload.
Offload read_device(const Entry& entry) {
  if (!entry.path().ends_with(".device")) return entry.boolean() == true ? Offload::kCpu : Offload::kNone;
  const auto device = to_offload(entry.text().value_or("none"));
  if (!device) entry.reject(R"("none", "cpu" or "nvme")");
  return device.value_or(Offload::kNone);
}

std::string read_folder(ConfigFile& file, const std::string& section, Offload device) {
  if (device != Offload::kNvme) return {};
  const std::string path = file.read("zero_optimization." + section + ".nvme_path").text().value_or("");
  return path.empty() ? temporary_folder().string() : path;
}

ZeroSettings resolve_zero(const EngineFlags& flags, ConfigFile& file, std::vector<std::string>& notes) {
  const int stage = read_stage(file, flags);
  const Entry optimizer =
      file.read("zero_optimization.offload_optimizer.device", "zero_optimization.cpu_offload");
  const Entry parameters =
      file.read("zero_optimization.offload_param.device", "zero_optimization.cpu_offload_param");
  ZeroSettings zero{stage, read_device(optimizer), read_device(parameters)};
  const auto announce = [&](const std::string& origin, const std::string& replaced) {
    if (!file.name().empty())
      notes.push_back(fmt::format("{} overrides {} of {}", origin, replaced, file.name()));
  };
  const auto override_device = [&](const char* what, const Entry& entry, Offload& device) {
    if (!flags.offload || flags.offload->value == device) return;
    announce(flags.offload->origin, fmt::format("{} offload \"{}\"", what, name_of(device)));
    file.mark_no_effect(entry, "overridden");
    device = flags.offload->value;
  };
  if (flags.zero_stage && flags.zero_stage->value != stage) {
    announce(flags.zero_stage->origin, fmt::format("ZeRO stage {}", stage));
    zero.stage = flags.zero_stage->value;
  }
  if (zero.stage < 3) {
    file.mark_no_effect(parameters, "only stage 3 offloads parameters");
    zero.parameters = Offload::kNone;
  }
  override_device("optimizer", optimizer, zero.optimizer);
  if (zero.parameters != Offload::kNone) override_device("parameter", parameters, zero.parameters);
  zero.optimizer_folder = read_folder(file, "offload_optimizer", zero.optimizer);
  zero.parameter_folder = read_folder(file, "offload_param", zero.parameters);
  return zero;
}

// A configuration is often shared between jobs of different sizes, so its groups apply only where they can.
std::optional<int> resolve_shard_size(const EngineFlags& flags, ConfigFile& file, int ranks) {
  constexpr Range kSizeOrNone{-1, kLargestCount, true, "a number of ranks, or -1 for all"};
  const Entry entry = file.read("zero_optimization.mics_shard_size");
  const auto own = static_cast<int64_t>(entry.number(kSizeOrNone).value_or(0));
  const int64_t size = flags.zero_shard_size.value_or(own);
  if (size != own) file.mark_no_effect(entry, "overridden");
  if (size <= 0 || size >= ranks) return std::nullopt;
  if (ranks % size == 0) return static_cast<int>(size);
  if (flags.zero_shard_size) {
    file.add_mistake(
        nullptr, fmt::format("--zero_shard_size {} does not divide the {} ranks into equal groups. Give a "
                             "divisor of {}, such as the ranks of one node.",
                             size, ranks, ranks));
  }
  file.mark_no_effect(entry, fmt::format("it does not divide {} ranks", ranks));
  return std::nullopt;
}

// A stage means what it means in DeepSpeed, which shards over all ranks unless it is told otherwise. And a
// configuration turns offload off by leaving it out, so one that gives a stage settles the offload too.
OpenChoices find_open_choices(const EngineFlags& flags, ConfigFile& file) {
  const auto gives = [&](const std::string& key) { return file.peek("zero_optimization." + key).is_set(); };
  const Entry section = file.peek("zero_optimization");
  const bool file_has_stage =
      (section.is_set() && section.value()->kind == Value::Kind::kScalar) || gives("stage");
  const bool has_stage = file_has_stage || flags.zero_stage;
  const bool chooses_layers =
      !flags.recompute_layers && flags.gradient_checkpointing != false && flags.activation_offloading != true;
  return {
      .stage = !has_stage,
      .shard_size = !has_stage && !flags.zero_shard_size && !gives("mics_shard_size"),
      .optimizer_offload =
          !file_has_stage && !flags.offload && !gives("offload_optimizer.device") && !gives("cpu_offload"),
      .parameter_offload = !file_has_stage && !gives("offload_param.device") && !gives("cpu_offload_param"),
      .recomputed_layers = chooses_layers,
      .activation_offload = !flags.activation_offloading.has_value(),
      .recomputes_before_splitting = chooses_layers && flags.gradient_checkpointing == true};
}

Switch reconcile_switch(const Entry& entry, const char* flag, std::optional<bool> given) {
  const auto own = entry.boolean();
  if (own && given && *own != *given) entry.contradict(fmt::format("{} {}", flag, *given));
  if (entry.has_mistake()) return {};
  return own ? Switch{*own, entry.quote()} : Switch{given.value_or(false), fmt::format("{} is given", flag)};
}

DType resolve_precision(const EngineFlags& flags, ConfigFile& file) {
  Switch bf16 = reconcile_switch(file.read("bf16.enabled", "bfloat16.enabled"), "--bf16", flags.bf16);
  Switch fp16 = reconcile_switch(file.read("fp16.enabled"), "--fp16", flags.fp16);
  if (const Entry autocast = file.read("torch_autocast.enabled"); autocast.boolean() == true) {
    const Entry dtype = file.read("torch_autocast.dtype");
    const std::string name = dtype.text().value_or(bf16.value ? "bf16" : "fp16");
    if (name.ends_with("bfloat16") || name == "bf16") {
      bf16 = reconcile_switch(autocast, "--bf16", flags.bf16);
    } else if (name.ends_with("float16") || name.ends_with("half") || name == "fp16") {
      fp16 = reconcile_switch(autocast, "--fp16", flags.fp16);
    } else {
      dtype.reject(R"("bfloat16" or "float16")");
    }
    file.mark_translated(autocast, "16-bit compute with fp32 master weights");
  }
  if (bf16.value && fp16.value) {
    file.add_mistake(nullptr, fmt::format("{}, and {}. A run has one precision: turn one of them off.",
                                          fp16.origin, bf16.origin));
  }
  for (const char* path : {"bf16.bf16_master_weights_and_grads", "bf16.bf16_optimizer_states",
                           "fp16.fp16_master_weights_and_grads"}) {
    if (const Entry entry = file.read(path); entry.boolean() == true)
      file.mark_translated(entry, "kept in fp32");
  }
  const Entry sums = file.read("data_types.grad_accum_dtype");
  if (sums.text().value_or("fp32") != "fp32") file.mark_translated(sums, "kept in fp32");
  if (fp16.value) return DType::kFp16;
  return bf16.value ? DType::kBf16 : DType::kFp32;
}

// Older configurations have the boolean fp32_allreduce instead of communication_data_type.
std::optional<DType> resolve_communication(ConfigFile& file) {
  const Entry entry = file.read("communication_data_type"), old_switch = file.read("fp32_allreduce");
  const std::optional<std::string> name = entry.text();
  if (old_switch.boolean() == true && !name) {
    file.mark_translated(old_switch, "read as communication_data_type fp32");
    return DType::kFp32;
  }
  if (!name) return std::nullopt;
  file.mark_no_effect(old_switch, "communication_data_type overrides it");
  for (const DType dtype : {DType::kFp32, DType::kBf16, DType::kFp16}) {
    if (ascii_lower_case(*name) == name_of(dtype)) return dtype;
  }
  entry.reject(R"("fp32", "bf16" or "fp16")");
  return std::nullopt;
}

LossScaleSettings resolve_loss_scale(ConfigFile& file) {
  const double fixed = file.read("fp16.loss_scale").number(kNonNegative).value_or(0);
  if (fixed > 0) return {.initial = fixed, .dynamic = false};
  LossScaleSettings scale;
  if (const auto power = file.read("fp16.initial_scale_power").number(kScalePower)) {
    scale.initial = std::exp2(*power);
  }
  if (const auto steps = file.read("fp16.loss_scale_window").number(kCount))
    scale.window = std::llround(*steps);
  if (const auto steps = file.read("fp16.hysteresis").number(kCountOrZero))
    scale.hysteresis = std::llround(*steps);
  scale.consecutive_hysteresis = file.read("fp16.consecutive_hysteresis").boolean() == true;
  scale.minimum = file.read("fp16.min_loss_scale").number(kNonNegative).value_or(scale.minimum);
  return scale;
}

// Returns one factor of the global batch size, if the file or a flag gives it. Appends its source to
// `origins`.
std::optional<int64_t> read_size(const Entry& entry, const char* flag, std::optional<int64_t> given,
                                 std::vector<std::string>& origins) {
  const auto size = entry.reconcile(kCount, flag, given);
  if (!size) return std::nullopt;
  origins.push_back(fmt::format("{} {}", entry.is_set() ? entry.path() : flag, *size));
  return static_cast<int64_t>(*size);
}

// Among the `ranks`, those that share their sequences count as one.
BatchSettings resolve_batch(const EngineFlags& flags, ConfigFile& file, int ranks, int sequence_ranks) {
  std::vector<std::string> factors;
  const Entry micro_entry = file.read("train_micro_batch_size_per_gpu");
  const Entry accumulation_entry = file.read("gradient_accumulation_steps");
  const auto micro =
      read_size(micro_entry, "--per_device_train_batch_size", flags.per_device_train_batch_size, factors);
  const auto accumulation = read_size(accumulation_entry, "--gradient_accumulation_steps",
                                      flags.gradient_accumulation_steps, factors);
  factors.push_back(sequence_ranks == 1 ? fmt::format("{} rank{}", ranks, ranks == 1 ? "" : "s")
                                        : fmt::format("{} group{} of {} ranks", ranks, ranks == 1 ? "" : "s",
                                                      sequence_ranks));
  const Entry entry = file.read("train_batch_size");
  const auto global = entry.number(kCount);

  BatchSettings batch;
  if (micro_entry.has_mistake() || accumulation_entry.has_mistake() || entry.has_mistake()) return batch;
  batch.micro_size = micro.value_or(global ? 1 : batch.micro_size);
  batch.accumulation = accumulation.value_or(1);
  if (static_cast<double>(batch.micro_size * batch.accumulation) * ranks > kLargestCount) {
    file.add_mistake(nullptr, fmt::format("{} makes a batch of more than {} examples. Lower one of them.",
                                          join(factors, " x "), kLargestCount));
    return batch;
  }
  const int64_t product = batch.micro_size * batch.accumulation * ranks;
  batch.global_size = global ? static_cast<int64_t>(*global) : product;
  const bool fixed = micro && accumulation;
  if (fixed ? batch.global_size != product : batch.global_size % product != 0) {
    entry.complain(
        fmt::format(R"(, which is not {}{} = {}. Change one of them, or set train_batch_size to "auto".)",
                    fixed ? "" : "a multiple of ", join(factors, " x "), product));
  }
  (micro ? batch.accumulation : batch.micro_size) *= batch.global_size / product;
  return batch;
}

}  // namespace
}  // namespace config

AskedSettings resolve_asked(const EngineFlags& flags, int ranks, std::optional<int> batch_groups) {
  config::ConfigFile file(flags.deepspeed);
  Settings settings{.tf32 = flags.tf32, .deterministic = flags.full_determinism};
  settings.zero = config::resolve_zero(flags, file, settings.notes);
  settings.zero.shard_size = config::resolve_shard_size(flags, file, ranks);
  settings.activations = config::resolve_activations(flags, file, ranks);
  config::resolve_optimizer(flags, file, settings);
  config::reject_unsupported_features(file);
  settings.precision = config::resolve_precision(flags, file);
  if (settings.precision == DType::kFp16) settings.loss_scale = config::resolve_loss_scale(file);
  settings.communication_dtype = config::resolve_communication(file);
  const int sequence_ranks = settings.activations.sequence_ranks;
  settings.batch =
      config::resolve_batch(flags, file, batch_groups.value_or(ranks / sequence_ranks), sequence_ranks);
  settings.monitors = config::resolve_monitors(file, settings.notes);
  const OpenChoices open = config::find_open_choices(flags, file);
  file.throw_if_mistakes();
  for (std::string& line : config::report_keys(file)) settings.notes.push_back(std::move(line));
  return {settings, open};
}

Settings resolve_settings(const EngineFlags& flags, int ranks) {
  return resolve_asked(flags, ranks).settings;
}

}  // namespace strain
