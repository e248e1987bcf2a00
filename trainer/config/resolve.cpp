#include "trainer/config/resolve.h"

#include "trainer/config/config_file.h"
#include "trainer/config/key_report.h"
#include "trainer/config/resolve_optimizer.h"

namespace strain {
namespace config {
namespace {

// A choice, and for messages the key or the flag that made it.
template <class T>
using Choice = Override<T>;

struct ZeroChoice {
  Choice<int> stage;
  Choice<Offload> optimizer;
  Choice<Offload> parameters;
};

struct PrecisionChoice {
  Choice<bool> bf16;
  Choice<bool> fp16;
};

void refuse_unbuilt(const ZeroChoice& zero, const PrecisionChoice& precision) {
  const auto refuse = [](bool wanted, const std::string& origin, const char* what, const char* remedy) {
    if (wanted) throw Error("{}, but {} is not built yet. {}.", origin, what, remedy);
  };
  refuse(zero.stage.value == 3, zero.stage.origin, "ZeRO stage 3", "Pass --zero_stage 2");
  refuse(zero.parameters.value != Offload::kNone, zero.parameters.origin, "parameter offload",
         "Pass --zero_stage 2");
  refuse(zero.optimizer.value == Offload::kNvme, zero.optimizer.origin, "NVMe offload", "Pass --offload cpu");
  refuse(precision.fp16.value, precision.fp16.origin, "fp16",
         "Turn it off, and pass --bf16 or train in fp32");
}

template <class T>
Choice<T> chosen_by(const Entry& entry, T value) {
  return {value, entry.present() ? entry.quote() : ""};
}

Choice<int> read_stage(ConfigFile& file, const EngineFlags& flags) {
  const Entry section = file.peek("zero_optimization");
  const bool is_switch = section.is_set() && section.value()->kind == Value::Kind::kScalar;
  if (is_switch && !to_boolean(section.value()->text)) section.reject(R"(an object, such as {"stage": 2})");
  const Entry entry = is_switch ? section : file.read("zero_optimization.stage");
  const int stage = is_switch ? static_cast<int>(entry.boolean() == true)
                              : static_cast<int>(entry.number(kStage).value_or(0));
  if (is_switch) file.translated(entry, fmt::format("stage {}", stage));
  if (flags.zero_stage && flags.zero_stage->value != stage) file.no_effect(entry, "overridden");
  return chosen_by(entry, stage);
}

// `entry` is an offload section's device, or the switch that came before those sections.
Choice<Offload> read_device(const Entry& entry) {
  if (!entry.path().ends_with(".device")) {
    return chosen_by(entry, entry.boolean() == true ? Offload::kCpu : Offload::kNone);
  }
  const auto device = to_offload(entry.text().value_or("none"));
  if (!device) entry.reject(R"("none", "cpu" or "nvme")");
  return chosen_by(entry, *device);
}

ZeroChoice resolve_zero(const EngineFlags& flags, ConfigFile& file, std::vector<std::string>& notes) {
  const Choice<int> stage = read_stage(file, flags);
  const Entry optimizer =
      file.read("zero_optimization.offload_optimizer.device", "zero_optimization.cpu_offload");
  const Entry parameters =
      file.read("zero_optimization.offload_param.device", "zero_optimization.cpu_offload_param");
  ZeroChoice zero{stage, read_device(optimizer), read_device(parameters)};
  const auto announce = [&](const std::string& origin, const std::string& replaced) {
    if (!file.name().empty())
      notes.push_back(fmt::format("{} overrides {} of {}", origin, replaced, file.name()));
  };
  if (flags.zero_stage) {
    if (flags.zero_stage->value != stage.value)
      announce(flags.zero_stage->origin, fmt::format("ZeRO stage {}", stage.value));
    zero.stage = *flags.zero_stage;
  }
  if (flags.offload) {
    if (flags.offload->value != zero.optimizer.value) {
      announce(flags.offload->origin, fmt::format("optimizer offload \"{}\"", name_of(zero.optimizer.value)));
      file.no_effect(optimizer, "overridden");
    }
    zero.optimizer = *flags.offload;
    if (zero.parameters.value != Offload::kNone) zero.parameters = *flags.offload;
  }
  if (zero.stage.value < 3) {
    file.no_effect(parameters, "only stage 3 offloads parameters");
    zero.parameters = {};
  }
  return zero;
}

Choice<bool> reconcile_switch(const Entry& entry, const char* flag, std::optional<bool> given) {
  const auto own = entry.boolean();
  if (own && given && *own != *given) entry.contradict(fmt::format("{} {}", flag, *given));
  return own ? chosen_by(entry, *own) : Choice<bool>{given.value_or(false), fmt::format("{} is given", flag)};
}

PrecisionChoice resolve_precision(const EngineFlags& flags, ConfigFile& file) {
  PrecisionChoice precision{
      reconcile_switch(file.read("bf16.enabled", "bfloat16.enabled"), "--bf16", flags.bf16),
      reconcile_switch(file.read("fp16.enabled"), "--fp16", flags.fp16)};
  if (const Entry autocast = file.read("torch_autocast.enabled"); autocast.boolean() == true) {
    const Entry dtype = file.read("torch_autocast.dtype");
    const std::string name = dtype.text().value_or(precision.bf16.value ? "bf16" : "fp16");
    const bool bf16 = name.ends_with("bfloat16") || name == "bf16";
    if (!bf16 && !name.ends_with("float16") && !name.ends_with("half") && name != "fp16") {
      dtype.reject(R"("bfloat16" or "float16")");
    }
    (bf16 ? precision.bf16 : precision.fp16) =
        reconcile_switch(autocast, bf16 ? "--bf16" : "--fp16", bf16 ? flags.bf16 : flags.fp16);
    file.translated(autocast, "16-bit compute with fp32 master weights");
  }
  if (precision.bf16.value && precision.fp16.value) {
    throw Error("{}, and {}. A run has one precision: turn one of them off.", precision.fp16.origin,
                precision.bf16.origin);
  }
  for (const char* path : {"bf16.bf16_master_weights_and_grads", "bf16.bf16_optimizer_states"}) {
    if (const Entry entry = file.read(path); entry.boolean() == true) file.translated(entry, "kept in fp32");
  }
  const Entry sums = file.read("data_types.grad_accum_dtype");
  if (sums.text().value_or("fp32") != "fp32") file.translated(sums, "kept in fp32");
  return precision;
}

// One of the three batch sizes, where the file or a flag gives it.
std::optional<int64_t> read_size(const Entry& entry, const char* flag, std::optional<int64_t> given,
                                 std::vector<std::string>& origins) {
  const auto size = entry.reconcile(kCount, flag, given);
  if (!size) return std::nullopt;
  origins.push_back(fmt::format("{} {}", entry.is_set() ? entry.path() : flag, *size));
  return static_cast<int64_t>(*size);
}

BatchSettings resolve_batch(const EngineFlags& flags, ConfigFile& file, int ranks) {
  std::vector<std::string> factors;
  const auto micro = read_size(file.read("train_micro_batch_size_per_gpu"), "--per_device_train_batch_size",
                               flags.per_device_train_batch_size, factors);
  const auto accumulation =
      read_size(file.read("gradient_accumulation_steps"), "--gradient_accumulation_steps",
                flags.gradient_accumulation_steps, factors);
  factors.push_back(fmt::format("{} rank{}", ranks, ranks == 1 ? "" : "s"));
  const Entry entry = file.read("train_batch_size");
  const auto global = entry.number(kCount);

  BatchSettings batch;
  batch.micro_size = micro.value_or(global ? 1 : batch.micro_size);
  batch.accumulation = accumulation.value_or(1);
  if (static_cast<double>(batch.micro_size * batch.accumulation) * ranks > kLargestCount) {
    throw Error("{} makes a batch of more than {} records. Lower one of them.", join(factors, " x "),
                kLargestCount);
  }
  const int64_t product = batch.micro_size * batch.accumulation * ranks;
  batch.global_size = global ? static_cast<int64_t>(*global) : product;
  const bool fixed = micro && accumulation;
  if (fixed ? batch.global_size != product : batch.global_size % product != 0) {
    throw Error(R"({}, which is not {}{} = {}. Change one of them, or set train_batch_size to "auto".)",
                entry.quote(), fixed ? "" : "a multiple of ", join(factors, " x "), product);
  }
  (micro ? batch.accumulation : batch.micro_size) *= batch.global_size / product;
  return batch;
}

}  // namespace
}  // namespace config

Settings resolve_settings(const EngineFlags& flags, int ranks) {
  config::ConfigFile file(flags.deepspeed);
  Settings settings{.tf32 = flags.tf32, .recompute = flags.gradient_checkpointing};
  const config::ZeroChoice zero = config::resolve_zero(flags, file, settings.notes);
  config::resolve_optimizer(flags, file, settings);
  config::refuse_foreign_maths(file);
  const config::PrecisionChoice precision = config::resolve_precision(flags, file);
  settings.batch = config::resolve_batch(flags, file, ranks);
  config::refuse_unbuilt(zero, precision);

  settings.zero = {zero.stage.value, zero.optimizer.value, zero.parameters.value};
  settings.precision = precision.bf16.value ? DType::kBf16 : DType::kFp32;
  for (std::string& line : config::report_keys(file)) settings.notes.push_back(std::move(line));
  return settings;
}

}  // namespace strain
