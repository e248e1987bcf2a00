#include "trainer/config/resolve_optimizer.h"

#include <algorithm>
#include <array>

#include "trainer/config/schedules.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr double kTransformersRate = 5e-5;
constexpr double kDeepSpeedRate = 1e-3;

struct WarmupScheduler {
  const char* name;
  const char* transformers_name;  // transformers' name for the schedule of the same shape
  Decay decay;
};

constexpr std::array kWarmupSchedulers = std::to_array<WarmupScheduler>({
    {"WarmupLR", "constant_with_warmup", Decay::kNone},
    {"WarmupDecayLR", "linear", Decay::kLinear},
    {"WarmupCosineLR", "cosine", Decay::kCosine},
});

// Reads the "type" of the optimizer or the scheduler. A section that is not empty must have one.
Entry read_type(ConfigFile& file, const std::string& section, std::string_view example) {
  Entry type = file.read(section + ".type");
  const Entry whole = file.peek(section);
  if (!type.is_set() && whole.present() && !whole.has_mistake() && !whole.value()->children.empty()) {
    whole.complain(fmt::format(R"( that names no type. Give it one, such as "type": "{}".)", example));
  }
  return type;
}

// Returns the optimizer's learning rate.
double resolve_adam(const EngineFlags& flags, ConfigFile& file, AdamSettings& adam) {
  const Entry type = read_type(file, "optimizer", "AdamW");
  const std::string name = ascii_lower_case(type.text().value_or("AdamW"));
  if (name != "adam" && name != "adamw") {
    type.complain(R"(, which is not supported. strain's optimizers are "AdamW" and "Adam".)");
    return kDeepSpeedRate;  // The parameters are another optimizer's, so they are not checked.
  }
  if (const Entry clip = file.peek("optimizer.params.max_grad_norm"); clip.present()) {
    clip.complain(", but the optimizer does not clip. Set gradient_clipping at the top level instead.");
  }
  const auto param = [&](const char* key) { return file.read(std::string("optimizer.params.") + key); };
  const Entry betas = param("betas");
  adam.beta1 = betas.element(0, 2).reconcile(kBeta, "--adam_beta1", flags.adam_beta1).value_or(adam.beta1);
  adam.beta2 = betas.element(1, 2).reconcile(kBeta, "--adam_beta2", flags.adam_beta2).value_or(adam.beta2);
  adam.epsilon =
      param("eps").reconcile(kPositive, "--adam_epsilon", flags.adam_epsilon).value_or(adam.epsilon);
  adam.bias_correction = param("bias_correction").boolean().value_or(true);
  adam.decay_everything = type.is_set();

  const Entry mode = param("adam_w_mode");
  adam.decoupled = mode.boolean().value_or(true) || name == "adamw";
  if (name == "adamw" && mode.boolean() == false) file.mark_no_effect(mode, "the type is AdamW");

  // DeepSpeed treats any string in torch_adam as true. It then uses torch.optim.AdamW, whose default weight
  // decay is 0.01.
  const Entry decay = param("weight_decay");
  const bool torch_adam = to_boolean(param("torch_adam").text().value_or("false")).value_or(true);
  const double default_decay = torch_adam && adam.decoupled && !decay.is_auto() ? 0.01 : 0;
  adam.weight_decay =
      decay.reconcile(kNonNegative, "--weight_decay", flags.weight_decay).value_or(default_decay);

  const Entry rate = param("lr");
  return rate.reconcile(kNonNegative, "--learning_rate", flags.learning_rate)
      .value_or(type.is_set() && !rate.is_auto() ? kDeepSpeedRate
                                                 : flags.default_learning_rate.value_or(kTransformersRate));
}

struct WarmupFlag {
  Warmup warmup;
  std::string origin;  // empty if neither flag was given
};

WarmupFlag warmup_flag(const EngineFlags& flags) {
  if (flags.warmup_ratio && flags.warmup_steps.value_or(0) == 0) {
    return {{.fraction = *flags.warmup_ratio}, fmt::format("--warmup_ratio {}", *flags.warmup_ratio)};
  }
  if (!flags.warmup_steps) return {};
  const double steps = *flags.warmup_steps;
  return {steps < 1 ? Warmup{.fraction = steps} : Warmup{.steps = static_cast<int64_t>(steps)},
          fmt::format("--warmup_steps {}", steps)};
}

class ScheduleResolver {
 public:
  ScheduleResolver(const EngineFlags& flags, ConfigFile& file, Settings& settings, double rate)
      : flags_(flags),
        file_(file),
        settings_(settings),
        rate_(rate),
        warmup_(warmup_flag(flags)),
        type_(read_type(file, "scheduler", "WarmupLR")) {}

  void resolve() {
    const auto name = type_.text();
    if (!name) return from_flags();
    if (const Entry start = param("last_batch_iteration");
        start.is_set() && to_number(start.value()->text) != -1) {
      start.reject(
          "-1: strain cannot start partway through a schedule, except by resuming from a checkpoint");
    }
    for (const WarmupScheduler& scheduler : kWarmupSchedulers) {
      if (ascii_lower_case(*name) == ascii_lower_case(scheduler.name)) return warmup_scheduler(scheduler);
    }
    if (ascii_lower_case(*name) == "onecycle") return one_cycle();
    type_.complain(
        ", which is not supported. strain's schedulers are WarmupLR, WarmupDecayLR, WarmupCosineLR and "
        "OneCycle, and those of --lr_scheduler_type.");
  }

 private:
  Entry param(const char* key) { return file_.read(std::string("scheduler.params.") + key); }

  void from_flags() {
    const std::string name = flags_.lr_scheduler_type.value_or("linear");
    settings_.schedule_name = name;
    if (const auto& [min_lr, min_lr_rate, cycles] = flags_.cosine; min_lr || min_lr_rate || cycles) {
      const double floor = min_lr.value_or(rate_ * min_lr_rate.value_or(0));
      settings_.schedule = cosine_schedule(rate_, warmup_.warmup, floor, cycles.value_or(0.5));
      return;
    }
    const auto* same = std::ranges::find(kWarmupSchedulers, name, &WarmupScheduler::transformers_name);
    const bool constant = same == kWarmupSchedulers.end();
    if (constant && !warmup_.origin.empty()) {
      settings_.notes.push_back(
          warmup_.origin + " has no effect on the constant schedule; constant_with_warmup has a warm-up");
    }
    settings_.schedule = constant ? transformers_schedule(rate_, {}, Decay::kNone)
                                  : transformers_schedule(rate_, warmup_.warmup, same->decay);
  }

  void warmup_scheduler(const WarmupScheduler& scheduler) {
    if (flags_.lr_scheduler_type) {
      const std::string flag = "--lr_scheduler_type " + *flags_.lr_scheduler_type;
      if (*flags_.lr_scheduler_type != scheduler.transformers_name) type_.contradict(flag);
      if (flags_.cosine.num_cycles) type_.contradict("--lr_scheduler_kwargs");
      settings_.notes.push_back(fmt::format("{} matches the scheduler {} of {}, which is used", flag,
                                            scheduler.name, file_.name()));
    }
    DeepSpeedWarmup schedule{
        .warmup = warmup_length(), .logarithmic = warms_logarithmically(), .decay = scheduler.decay};
    if (scheduler.decay == Decay::kCosine) {
      schedule.peak = rate_;
      schedule.start = rate_ * param("warmup_min_ratio").number(kFraction).value_or(0);
      schedule.end = rate_ * param("cos_min_ratio").number(kFraction).value_or(1e-4);
    } else {
      schedule.peak = warmup_peak(scheduler.decay);
      schedule.start = schedule.end = param("warmup_min_lr").number(kNonNegative).value_or(0);
    }
    const Entry total = param("total_num_steps");
    if (const auto steps = total.number(kCount)) schedule.total_steps = static_cast<int64_t>(*steps);
    if (scheduler.decay == Decay::kNone) file_.mark_no_effect(total, "WarmupLR does not decay");
    settings_.schedule = schedule;
    settings_.schedule_name = scheduler.name;
  }

  Warmup warmup_length() {
    const Entry entry = param("warmup_num_steps");
    const bool has_flag = !warmup_.origin.empty();
    const auto steps = entry.number(kCountOrZero);
    if (!steps) return has_flag || entry.is_auto() ? warmup_.warmup : Warmup{.steps = 1000};
    const Warmup own{.steps = static_cast<int64_t>(*steps)};
    if (has_flag && (warmup_.warmup.steps != own.steps || warmup_.warmup.fraction > 0))
      entry.contradict(warmup_.origin);
    return own;
  }

  bool warms_logarithmically() {
    const Entry entry = param("warmup_type");
    const std::string type = ascii_lower_case(entry.text().value_or("log"));
    if (type != "log" && type != "linear")
      file_.mark_translated(entry, "an unknown type means log, as in DeepSpeed");
    return type != "linear";
  }

  double warmup_peak(Decay decay) {
    const Entry entry = param("warmup_max_lr");
    const double absent = decay == Decay::kNone ? rate_ : kDeepSpeedRate;
    // transformers fills in this key and the optimizer's lr from the same flag, so "auto" means that lr.
    const double automatic = file_.peek("optimizer.params.lr").is_set()
                                 ? rate_
                                 : flags_.default_learning_rate.value_or(kTransformersRate);
    const double peak = entry.reconcile(kNonNegative, "--learning_rate", flags_.learning_rate)
                            .value_or(entry.is_auto() ? automatic : absent);
    if (peak != rate_) mark_lr_unused(fmt::format("the scheduler's warmup_max_lr, {}, sets the rate", peak));
    return peak;
  }

  void mark_lr_unused(std::string reason) {
    file_.mark_no_effect(file_.peek("optimizer.params.lr"), std::move(reason));
  }

  double required(const char* key) {
    const Entry entry = param(key);
    if (!entry.is_set() && !file_.peek("scheduler.params").has_mistake()) {
      type_.complain(fmt::format(", which needs a number for scheduler.params.{}. Add one.", key));
    }
    return entry.number(kNonNegative).value_or(0);
  }

  void one_cycle() {
    if (flags_.lr_scheduler_type) type_.contradict("--lr_scheduler_type " + *flags_.lr_scheduler_type);
    if (warmup_.warmup.length(1) > 0) type_.contradict(warmup_.origin);
    OneCycle cycle{.min_lr = required("cycle_min_lr"), .max_lr = required("cycle_max_lr")};
    param("cycle_max_lr").reconcile(kNonNegative, "--learning_rate", flags_.learning_rate);
    mark_lr_unused("OneCycle sets the rate");
    cycle.rise_steps = param("cycle_first_step_size").number(kCount).value_or(2000);
    cycle.fall_steps = param("cycle_second_step_size").number(kCountOrZero).value_or(cycle.rise_steps);
    cycle.rise_stairs = param("cycle_first_stair_count").number(kCountOrZero).value_or(0);
    cycle.fall_stairs = param("cycle_second_stair_count").number(kCountOrZero).value_or(cycle.rise_stairs);
    cycle.decay_steps = param("decay_step_size").number(kNonNegative).value_or(0);
    cycle.lr_decay = param("decay_lr_rate").number(kNonNegative).value_or(0);
    cycle.min_momentum = param("cycle_min_mom").number(kBeta).value_or(0.8);
    cycle.max_momentum = param("cycle_max_mom").number(kBeta).value_or(0.9);
    cycle.momentum_decay = param("decay_mom_rate").number(kNonNegative).value_or(0);
    settings_.schedule = [cycle](int64_t update, int64_t) { return cycle.learning_rate(update); };
    settings_.schedule_name = "OneCycle";
    const Entry momentum = param("cycle_momentum");
    if (!momentum.boolean().value_or(true) || momentum.has_mistake()) return;
    if (flags_.adam_beta1 || flags_.adam_beta2) {
      type_.complain(
          R"(, which sets the betas, but so does the command line. Drop --adam_beta1 and --adam_beta2, )"
          R"(or add "cycle_momentum": false.)");
    }
    file_.mark_no_effect(file_.peek("optimizer.params.betas"), "OneCycle sets them");
    settings_.betas = [cycle](int64_t update) { return cycle.betas(update); };
  }

  const EngineFlags& flags_;
  ConfigFile& file_;
  Settings& settings_;
  double rate_;
  WarmupFlag warmup_;
  Entry type_;
};

}  // namespace

void resolve_optimizer(const EngineFlags& flags, ConfigFile& file, Settings& settings) {
  const double rate = resolve_adam(flags, file, settings.adam);
  settings.betas = [adam = settings.adam](int64_t) { return std::pair(adam.beta1, adam.beta2); };
  settings.max_grad_norm = file.read("gradient_clipping")
                               .reconcile(kNonNegative, "--max_grad_norm", flags.max_grad_norm)
                               .value_or(1);
  ScheduleResolver(flags, file, settings, rate).resolve();
}

}  // namespace strain::config
