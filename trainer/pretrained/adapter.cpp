#include "trainer/pretrained/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/kernels/random.h"
#include "trainer/models/lora.h"
#include "trainer/pretrained/modules.h"
#include "trainer/pretrained/weights.h"

namespace strain {
namespace {

// PEFT trains these in every model for sequence classification.
Names classifier_heads() { return {"classifier", "score"}; }

template <class Visit>
void for_each_tensor(const Model& model, const Visit& visit) {
  for (const UnitSpec& unit : model.units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors) visit(param, tensor);
    }
  }
}

std::string task_type_of(const Model& model, const AdapterFlags& flags) {
  std::string type = model.kind == ModelKind::kDecoder          ? "CAUSAL_LM"
                     : model.kind == ModelKind::kEncoderDecoder ? "SEQ_2_SEQ_LM"
                                                                : "";
  for_each_tensor(model, [&](const ParamSpec&, const TensorSpec& tensor) {
    if (is_within(classifier_heads(), module_of(tensor.name))) type = kClassifierTaskType;
  });
  if (flags.use_peft && !flags.task_type.empty() && flags.task_type != type)
    throw Error("--lora_task_type {} does not fit this model and --task. Leave the flag out.",
                flags.task_type);
  return type;
}

AdapterConfig new_adapter_config(const AdapterFlags& flags, const Model& model) {
  AdapterConfig config;
  config.rank = flags.rank.value_or(config.rank);
  config.alpha = flags.alpha.value_or(config.alpha);
  config.use_rslora = flags.use_rslora.value_or(false);
  const bool has_targets = !flags.target_modules.empty() || !flags.target_parameters.empty();
  config.target_modules = has_targets ? flags.target_modules : model.lora_targets;
  config.target_parameters = flags.target_parameters;
  config.has_target_pattern = is_pattern(config.target_modules);
  config.modules_to_save = flags.modules_to_save;
  return config;
}

// Returns a new adapter's targets, and rewrites `config` so that PEFT selects the same ones.
std::set<std::string> choose_targets(AdapterConfig& config, const Modules& modules) {
  ChosenTargets chosen =
      modules.select(config.target_modules, config.target_parameters, config.modules_to_save);
  // On a model with former layers, PEFT would widen a pattern to every layer of the same name.
  if (config.has_target_pattern && !modules.parameters().former_layers().empty()) {
    config.target_modules.assign(chosen.linear.begin(), chosen.linear.end());
    config.has_target_pattern = false;
  }
  if (chosen.has_former_layers && !is_all_linear(config.target_modules)) {
    std::erase_if(config.target_modules, [&](const std::string& name) {
      return std::ranges::none_of(chosen.linear, std::bind_front(names_module, name));
    });
  }
  config.target_parameters = modules.parameters().names_for(chosen.parameters);
  if (chosen.has_gate_and_up) {
    config.gate_up_rank = 2 * config.rank;
    config.gate_up_alpha = 2 * config.alpha;
  }
  chosen.linear.merge(chosen.parameters);
  return std::move(chosen.linear);
}

// PEFT adds the update to such a parameter itself, so it has no input to drop.
void forbid_dropout(AttachedAdapter& adapter, const AdapterFlags& flags) {
  if (adapter.config.target_parameters.empty() || adapter.config.dropout == 0) return;
  if (flags.dropout) {
    throw Error(
        "--lora_dropout is {}, and PEFT cannot load an adapter with dropout that takes in {}. Leave the flag "
        "out, or adapt only the attention's layers.",
        *flags.dropout, adapter.config.target_parameters.front());
  }
  adapter.config.dropout = 0;
  adapter.notes.emplace_back("--lora_dropout is 0, as PEFT requires of an adapter on experts or routers");
}

// A flag may repeat a setting of the adapter that training goes on from, but may not change it.
void require_same_settings(const StoredAdapter& stored, const AdapterFlags& flags, const Modules& modules,
                           const Names& saved) {
  const AdapterConfig& config = stored.config();
  const auto require = [&](bool is_same, const char* flag, const auto& value) {
    if (is_same) return;
    throw Error(
        "{}: training goes on from this adapter, whose {} is {}. Leave that flag out. To start a new "
        "adapter, "
        "first merge this one with strain export.",
        stored.folder().string(), flag, value);
  };
  require(flags.rank.value_or(config.rank) == config.rank, "--lora_r", config.rank);
  require(flags.alpha.value_or(config.alpha) == config.alpha, "--lora_alpha", config.alpha);
  require(flags.use_rslora.value_or(config.use_rslora) == config.use_rslora, "--use_rslora",
          config.use_rslora);
  if (!flags.target_modules.empty() || !flags.target_parameters.empty()) {
    const ChosenTargets named = modules.select(flags.target_modules, flags.target_parameters, saved);
    ChosenTargets own;
    for (const std::string& target : stored.modules())
      (modules.linear().contains(target) ? own.linear : own.parameters).insert(target);
    require(flags.target_modules.empty() || named.linear == own.linear, "--lora_target_modules",
            fmt::format("{}", config.target_modules));
    require(named.parameters.empty() || named.parameters == own.parameters, "--lora_target_parameters",
            fmt::format("{}", config.target_parameters));
  }
  require(std::ranges::includes(modules.tensors_within(saved), modules.tensors_within(flags.modules_to_save)),
          "--lora_modules_to_save", fmt::format("{}", config.modules_to_save));
}

// Adds the tensors' modules to `saved`, and returns those that were not there yet.
Names save_too(Names& saved, const std::set<std::string>& tensors) {
  Names added;
  for (const std::string& tensor : tensors) {
    if (!is_within(saved, module_of(tensor))) added.push_back(saved.emplace_back(module_of(tensor)));
  }
  return added;
}

// Frozen, these would stay random or untrained, and no file would hold them.
std::set<std::string> unsupplied_tensors(const Model& model, const BaseModel& base, bool has_language_head) {
  std::set<std::string> names;
  for_each_tensor(model, [&](const ParamSpec& param, const TensorSpec& tensor) {
    if (param.constant || !(base.absent.contains(tensor.name) || (base.has_grown && tensor.by_token))) return;
    names.insert(tensor.name);
    if (!has_language_head) return;
    for (const std::string& tied : tied_names(tensor)) names.insert(tied);
  });
  return names;
}

void require_fit(const StoredAdapter& stored, const Model& model) {
  auto unclaimed = stored.reader().shapes();
  for_each_tensor(model, [&](const ParamSpec& param, const TensorSpec& tensor) {
    if (param.frozen) return;
    const std::string name = tensor.name.substr(kPeftPrefix.size());
    const auto found = unclaimed.extract(tensor.name);
    if (!found && is_within(stored.config().modules_to_save, module_of(name)))
      stored.refuse_model(fmt::format("it lacks \"{}\", which its modules_to_save call for", name));
    if (found && found.mapped() != tensor.shape) {
      stored.refuse_model(fmt::format("its tensor \"{}\" has the shape {}, where the model needs {}", name,
                                      found.mapped(), tensor.shape));
    }
  });
  for (const std::string& name : model.unused_tensors) unclaimed.erase(std::string(kPeftPrefix) + name);
  if (unclaimed.empty()) return;
  const std::string name = unclaimed.begin()->first.substr(kPeftPrefix.size());
  if (name.starts_with("lm_head.lora_")) {
    throw Error(
        "{}: \"target_modules\" has the head, and strain adapts only other linear layers. Merge the adapter "
        "with "
        "strain export or PEFT, and use the merged model.",
        stored.folder().string());
  }
  if (name.find(".block_sparse_moe.") != name.npos || is_of_one_expert(name)) {
    throw Error(
        "{}: it adapts the experts or the routers as the linear layers that they were in transformers 4. "
        "Merge the adapter with strain export, and use the merged model.",
        stored.folder().string());
  }
  stored.refuse_model(fmt::format("the model has no place for its tensor \"{:.200}\"", name));
}

// PEFT draws A as torch draws a linear layer's matrix: uniformly, within 1 / sqrt(inputs) of zero.
void draw_lora_a(const TensorSpec& tensor, uint64_t seed, int64_t first, std::span<float> values) {
  const uint64_t key = key_of_tensor(seed, tensor.name);
  const double bound = 1 / std::sqrt(static_cast<double>(tensor.shape[1]));
  for (float& value : values)
    value = static_cast<float>((static_cast<double>(derive(key, first++) >> 11) * 0x1p-52 - 1) * bound);
}

}  // namespace

AdapterFlags AttachedAdapter::as_flags() const {
  return {.use_peft = true,
          .rank = config.rank,
          .alpha = config.alpha,
          .dropout = config.dropout,
          .use_rslora = config.use_rslora,
          .target_modules = config.target_modules,
          .target_parameters = config.target_parameters,
          .modules_to_save = config.modules_to_save,
          .task_type = config.task_type};
}

WeightSource AttachedAdapter::weights(WeightSource base, uint64_t seed) const {
  return [base = std::move(base), seed, stored = stored, origins = origins](
             const TensorSpec& tensor, int64_t first, std::span<float> values) {
    if (stored && stored->reader().shapes().contains(tensor.name))
      return stored->read(tensor.name, first, values);
    if (tensor.name.ends_with(kPeftSuffixA)) return draw_lora_a(tensor, seed, first, values);
    if (tensor.name.ends_with(kPeftSuffixB)) return void(std::ranges::fill(values, 0.0F));
    const auto origin = origins.find(tensor.name);
    base(origin != origins.end() ? origin->second : tensor, first, values);
  };
}

AttachedAdapter attach_adapter(Model& model, const BaseModel& base, const AdapterFlags& flags,
                               std::shared_ptr<const StoredAdapter> stored) {
  AttachedAdapter adapter{stored ? stored->config() : new_adapter_config(flags, model), std::move(stored)};
  AdapterConfig& config = adapter.config;
  config.dropout = flags.dropout.value_or(config.dropout);
  config.task_type = task_type_of(model, flags);
  const bool has_language_head = config.task_type != kClassifierTaskType;
  const Modules modules(model.units, has_language_head);

  Names& saved = config.modules_to_save;
  if (flags.use_peft) modules.require_saved(flags.modules_to_save);
  for (const std::string& head : has_language_head ? Names() : classifier_heads()) {
    if (std::ranges::count(saved, head) == 0) saved.push_back(head);
  }
  if (adapter.stored) save_too(saved, adapter.stored->whole_tensors());
  if (flags.use_peft) {
    if (const Names added = save_too(saved, unsupplied_tensors(model, base, has_language_head));
        !added.empty()) {
      adapter.notes.push_back(fmt::format(
          "the base model lacks {} of {}, so those modules train whole and are saved with the adapter",
          base.has_grown ? "some rows" : "the weights", fmt::join(added, ", ")));
    }
    if (adapter.stored) require_same_settings(*adapter.stored, flags, modules, saved);
  }

  std::set<std::string> adapted =
      adapter.stored ? adapter.stored->modules() : choose_targets(config, modules);
  forbid_dropout(adapter, flags);
  const auto size_of = [&](const std::string& target) {
    return LoraChoice::Size{config.rank_of(target), static_cast<float>(config.scale(target))};
  };
  const LoraChoice choice{.size_of = size_of,
                          .dropout = static_cast<float>(config.dropout),
                          .adapted = std::move(adapted),
                          .trained = modules.tensors_within(saved),
                          .has_language_head = has_language_head};
  if (is_all_linear(config.target_modules)) {
    std::set<std::string> linear = choice.adapted;
    std::erase_if(linear, [&](const std::string& target) { return !modules.linear().contains(target); });
    config.target_modules = short_names(linear);
    config.has_target_pattern = false;
  }
  // The order means nothing, so it must not count as a change when a run resumes.
  for (Names* names : {&config.target_modules, &config.target_parameters, &saved}) std::ranges::sort(*names);
  adapter.module_count = std::ssize(choice.adapted);
  adapter.origins = add_lora(model, choice);
  for_each_tensor(model, [&](const ParamSpec& param, const TensorSpec&) {
    if (param.adapter && !param.is_expert_matrix()) config.fan_in_fan_out = param.transposed;
  });
  if (adapter.stored) require_fit(*adapter.stored, model);
  return adapter;
}

WeightSource merged_weights(const Model& model, WeightSource base,
                            std::shared_ptr<const StoredAdapter> stored) {
  Model adapted = model;
  const AttachedAdapter adapter = attach_adapter(adapted, {}, {}, stored);
  if (adapter.origins.contains(kCausalHead)) {
    throw Error(
        "{}: the adapter unties the model's head from its embedding. To train all weights, first merge it "
        "with "
        "strain export. To go on training the adapter, give --use_peft.",
        stored->folder().string());
  }
  std::set<std::string> transposed;
  for_each_tensor(model, [&](const ParamSpec& param, const TensorSpec& tensor) {
    if (param.transposed) transposed.insert(tensor.name);
  });
  // Tensors are read one after the other, so only the latest update is kept.
  return [base = std::move(base), stored = std::move(stored), transposed = std::move(transposed),
          latest = std::string(), update = std::optional<LowRankUpdate>()](
             const TensorSpec& tensor, int64_t first, std::span<float> values) mutable {
    if (stored->whole_tensors().contains(tensor.name))
      return stored->read(std::string(kPeftPrefix) + tensor.name, first, values);
    base(tensor, first, values);
    if (tensor.shape.size() < 2 || !stored->modules().contains(target_of(tensor))) return;
    if (latest != tensor.name)
      update.emplace(*stored, target_of(tensor), tensor.shape, transposed.contains(tensor.name));
    latest = tensor.name;
    update->add_to(first, values);
  };
}

}  // namespace strain
