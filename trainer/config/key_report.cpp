#include "trainer/config/key_report.h"

#include <algorithm>
#include <array>

#include "trainer/config/unknown_key.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr size_t kMostWarnings = 10;

struct Feature {
  const char* path;
  const char* name;
  bool is_degree = false;  // the value is a number of ranks, and above 1 turns the feature on
};

constexpr std::array kUnsupportedFeatures = std::to_array<Feature>({
    {"amp", "Apex mixed precision"},
    {"compression_training", "compression"},
    {"curriculum_learning", "curriculum learning"},
    {"data_efficiency", "curriculum sampling and token dropping"},
    {"expert_parallel", "expert parallelism"},
    {"optimizer.params.amsgrad", "AMSGrad"},
    {"optimizer.params.maximize", "maximizing the loss"},
    {"pipeline.stages", "pipeline parallelism", true},
    {"progressive_layer_drop", "progressive layer dropping"},
    {"quantize_training", "training with quantized weights"},
    {"sparse_attention", "sparse attention"},
    {"tensor_parallel.autotp_size", "tensor parallelism", true},
    {"tensor_parallel.tp.tp_size", "tensor parallelism", true},
    {"tensor_parallel.tp_size", "tensor parallelism", true},
    {"weight_quantization", "training with quantized weights"},
    {"zero_optimization.zenflow", "ZenFlow's delayed update"},
    {"zero_optimization.zero_quantized_gradients", "training with quantized gradients"},
    {"zero_optimization.zero_quantized_nontrainable_weights", "training with quantized weights"},
    {"zero_optimization.zero_quantized_weights", "training with quantized weights"},
});

// These keys only tune DeepSpeed's own implementation or reporting. They are listed by section, and each one
// covers the keys nested inside it.
constexpr std::array kWithoutEffect = std::to_array<std::pair<const char*, const char*>>({
    {"",
     "activation_checkpointing aio allgather_size autotuning checkpoint comet comms_config comms_logger "
     "compile dataloader_drop_last datastates disable_allgather "
     "dump_state eigenvalue elasticity flops_profiler gradient_predivide_factor "
     "graph_harvesting hybrid_engine log_level managed_gradient_accumulation memory_breakdown "
     "monitor_config nebula prescale_gradients seq_parallel_communication_data_type sparse_gradients "
     "steps_per_print timers use_data_before_expert_parallelism vocabulary_size "
     "wall_clock_breakdown zero_allow_untested_optimizer zero_force_ds_cpu_optimizer"},
    {"tensorboard.", "job_name output_path"},
    {"csv_monitor.", "job_name output_path"},
    {"wandb.", "group project team"},
    {"bf16.",
     "check_grad_overflow hysteresis immediate_grad_update initial_scale_power loss_scale "
     "loss_scale_window min_loss_scale"},
    {"fp16.",
     "auto_cast consecutive_hysteresis hysteresis initial_scale_power loss_scale "
     "loss_scale_window min_loss_scale"},
    {"optimizer.",
     "legacy_fusion params.foreach params.fp32_optimizer_states params.fused params.set_grad_none"},
    {"data_types.", "buffer_dtype param_dtype"},
    {"pipeline.",
     "activation_checkpoint_interval grad_partitioned partition pipe_partitioned seed_layers use_reentrant"},
    {"tensor_parallel.", "tp.tp_grain_size tp_overlap_comm"},
    {"torch_autocast.", "dtype lower_precision_safe_modules"},
    {"zero_optimization.",
     "allgather_bucket_size allgather_partitions allgather_sequential contiguous_gradients "
     "cpu_offload_use_pin_memory elastic_checkpoint enable_sanity_checks "
     "gather_16bit_weights_on_model_save ignore_unused_parameters leaf_module legacy_stage1 "
     "load_from_fp32_weights log_trace_cache_warnings max_live_parameters max_reuse_distance "
     "memory_efficient_linear mics_hierarchical_params_gather model_persistence_threshold "
     "module_granularity_threshold overlap_comm override_module_apply param_persistence_threshold "
     "pipeline_loading_checkpoint prefetch_bucket_size reduce_bucket_size reduce_scatter "
     "round_robin_gradients save_muon_momentum_buffer_in_memory stage3_allgather_sequential "
     "stage3_gather_16bit_weights_on_model_save stage3_gather_fp16_weights_on_model_save "
     "stage3_max_live_parameters stage3_max_reuse_distance stage3_model_persistence_threshold "
     "stage3_module_granularity_threshold stage3_param_persistence_threshold stage3_prefetch_bucket_size "
     "stage3_use_all_reduce_for_fetch_params sub_group_size use_all_reduce_for_fetch_params "
     "use_multi_rank_bucket_allreduce zero_hpz_partition_size zeropp_loco_param"},
    {"zero_optimization.offload_optimizer.",
     "buffer_count cpuadam_cores_perc fast_init nvme_path pin_memory pipeline_read pipeline_write ratio "
     "super_offload"},
    {"zero_optimization.offload_param.", "buffer_count buffer_size max_in_cpu nvme_path pin_memory"},
});

// Returns the section's own "enabled", or else whether any nested section is enabled. Returns nothing if
// there is no such key at any level.
std::optional<bool> switched_on(const Value& section) {
  if (const Value* enabled = section.child("enabled")) return to_boolean(enabled->text).value_or(false);
  std::optional<bool> any;
  for (const Value& child : section.children) {
    if (const auto on = switched_on(child)) any = any.value_or(false) || *on;
  }
  return any;
}

bool is_on(const Entry& entry, const Feature& feature) {
  if (!entry.is_set()) return false;
  if (feature.is_degree) return entry.number(kCountOrZero) > 1;
  const Value& value = *entry.value();
  if (value.kind == Value::Kind::kObject) return switched_on(value).value_or(!value.children.empty());
  return entry.boolean() == true;
}

bool is_comment(const std::string& key) {
  return key.starts_with('_') || key.starts_with('#') || key.starts_with("//") || key.starts_with('$') ||
         ascii_lower_case(key).starts_with("comment");
}

// Lists keys, and groups consecutive keys of one section: "a, b.{c, d}".
class KeyList {
 public:
  void add(const std::string& section, const std::string& key) {
    if (sections_.empty() || sections_.back().first != section) sections_.push_back({section, {}});
    sections_.back().second.push_back(key);
  }

  std::string text() const {
    std::vector<std::string> parts;
    for (const auto& [section, keys] : sections_) {
      const bool plain = section.empty() || keys.size() == 1;
      parts.push_back(plain ? section + join(keys) : section + '{' + join(keys) + '}');
    }
    return join(parts);
  }

 private:
  std::vector<std::pair<std::string, std::vector<std::string>>> sections_;
};

class KeyReport {
 public:
  explicit KeyReport(const ConfigFile& file) : file_(file), known_(file.paths_read()) {
    for (const auto& [section, keys] : kWithoutEffect) {
      for (const std::string& key : split(keys)) known_.insert(section + key);
    }
    for (const Feature& feature : kUnsupportedFeatures) known_.insert(feature.path);
    for (const std::string& path : known_) {
      for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1)) {
        sections_.insert(path.substr(0, dot));
      }
    }
    known_.insert(sections_.begin(), sections_.end());
    visit(file.root(), "");
  }

  std::vector<std::string> lines() const {
    constexpr std::array kHeadings{"used", "translated", "without effect here"};
    std::vector<std::string> lines;
    lines.reserve(lists_.size());
    for (const auto& [use, keys] : lists_) {
      lines.push_back(
          fmt::format("{}: {}: {}", file_.name(), kHeadings[static_cast<size_t>(use)], keys.text()));
    }
    lines.insert(lines.end(), warnings_.begin(), warnings_.end());
    if (unknown_ > kMostWarnings) {
      lines.push_back(
          fmt::format("{}: {} more unknown keys have no effect. Is this a DeepSpeed configuration?",
                      file_.name(), unknown_ - kMostWarnings));
    }
    return lines;
  }

 private:
  void visit(const Value& object, const std::string& section) {
    for (const Value& value : object.children) {
      const std::string path = section + value.key;
      const bool known = known_.contains(path) && value.key.find('.') == std::string::npos;

      if (const ConfigFile::KeyUse* key_use = file_.use_of(value)) {
        const std::string remark = key_use->remark.empty() ? "" : " (" + key_use->remark + ')';
        lists_[key_use->use].add(section, value.key + remark);
      } else if (known && sections_.contains(path) && !value.children.empty()) {
        visit(value, path + '.');
      } else if (known || is_comment(value.key)) {
        lists_[ConfigFile::Use::kNoEffect].add(section, excerpt(value.key));
      } else if (++unknown_ <= kMostWarnings) {
        warnings_.push_back(fmt::format("{}, line {}: warning: unknown key {} has no effect. {}",
                                        file_.name(), value.line, excerpt(path),
                                        advice_on_unknown_key(section, value.key, known_)));
      }
    }
  }

  const ConfigFile& file_;
  std::set<std::string> known_;
  std::set<std::string> sections_;
  std::map<ConfigFile::Use, KeyList> lists_;
  std::vector<std::string> warnings_;
  size_t unknown_ = 0;
};

}  // namespace

void reject_unsupported_features(ConfigFile& file) {
  for (const Feature& feature : kUnsupportedFeatures) {
    const Entry entry = file.peek(feature.path);
    if (is_on(entry, feature)) {
      entry.complain(fmt::format(
          ", which asks for {}. That is not supported; remove the key only if you can train without it.",
          feature.name));
    }
  }
}

std::vector<std::string> report_keys(const ConfigFile& file) { return KeyReport(file).lines(); }

}  // namespace strain::config
