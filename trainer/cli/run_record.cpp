#include "trainer/cli/run_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/abilities.h"
#include "runtime/launcher.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/config/words.h"
#include "trainer/io/input_file.h"

namespace strain {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

// A path or a prefix need not be UTF-8.
std::string line_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json rank_map(Job& job, const Device& device) {
  const Identity& self = job.self();
  const Json mine{{"rank", self.rank},
                  {"host", self.host},
                  {"local_rank", self.local_rank},
                  {"device", device.description()}};
  Json ranks = Json::array();
  for (const std::string& theirs : job.exchange(line_of(mine))) ranks.push_back(Json::parse(theirs));
  return ranks;
}

Json inputs(const TrainFlags& flags) {
  return {{"model_name_or_path", flags.model.model_name_or_path},
          {"config_name", flags.model.config_name},
          {"tokenizer_name", flags.model.tokenizer_name},
          {"deepspeed", flags.engine.deepspeed},
          {"train_file", flags.data.train_files},
          {"validation_file", flags.data.validation_files},
          {"text_column", flags.data.recipe.text_column},
          {"summary_column", flags.data.recipe.summary_column},
          {"source_prefix", flags.data.recipe.source_prefix},
          {"max_source_length", flags.data.recipe.max_source_length},
          {"max_target_length", flags.data.recipe.max_target_length},
          {"max_train_samples", or_null(flags.data.max_train_samples)},
          {"seed", flags.seed},
          {"no_shuffle", flags.no_shuffle}};
}

Json resolved(const Settings& settings, int64_t total_steps) {
  const AdamSettings& adam = settings.adam;
  return {{"precision", name_of(settings.precision)},
          {"tf32", settings.tf32},
          {"gradient_checkpointing", settings.recompute},
          {"zero_stage", settings.zero.stage},
          {"offload_optimizer", config::name_of(settings.zero.optimizer)},
          {"offload_param", config::name_of(settings.zero.parameters)},
          {"per_device_train_batch_size", settings.batch.micro_size},
          {"gradient_accumulation_steps", settings.batch.accumulation},
          {"train_batch_size", settings.batch.global_size},
          {"max_steps", total_steps},
          {"optimizer", adam.decoupled ? "AdamW" : "Adam"},
          {"adam_beta1", adam.beta1},
          {"adam_beta2", adam.beta2},
          {"adam_epsilon", adam.epsilon},
          {"bias_correction", adam.bias_correction},
          {"weight_decay", adam.weight_decay},
          {"decay_all_parameters", adam.decay_everything},
          {"max_grad_norm", settings.max_grad_norm},
          {"schedule", settings.schedule_name},
          {"peak_learning_rate", peak_of(settings.schedule, total_steps).rate},
          {"initial_loss_scale", settings.precision == DType::kFp16 ? settings.loss_scale.initial : 1}};
}

}  // namespace

std::string describe_build() {
  InputFile program("/proc/self/exe", "this program");
  std::string sums;
  for (std::string piece; !(piece = program.read(1 << 20)).empty();) sums += std::to_string(checksum(piece));
  return fmt::format("{} ({:08x}) with LibTorch {}", STRAIN_VERSION, checksum(sums), STRAIN_LIBTORCH_VERSION);
}

// A long run is sampled.
Peak peak_of(const Schedule& schedule, int64_t total_steps) {
  Peak peak;
  for (int64_t update = 1; update <= total_steps; update += 1 + update / 100'000) {
    if (const double rate = schedule(update, total_steps); rate > peak.rate) peak = {rate, update};
  }
  return peak;
}

std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, int64_t total_steps,
                           const Origin& origin) {
  Json versions{{"strain", STRAIN_VERSION}, {"libtorch", STRAIN_LIBTORCH_VERSION}};
  for (const auto& [name, version] : software_versions(device)) versions[name] = version;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return line_of({{"format", kFormat},
                  {"time", now.count()},
                  {"versions", versions},
                  {"job_id", or_null(slurm_job_id())},
                  {"step_id", or_null(slurm_step_id())},
                  {"resumed_from", origin.checkpoint ? Json(origin.checkpoint->folder.string()) : Json()},
                  {"first_step", origin.step() + 1},
                  {"collectives", communicator.backend()},
                  {"ranks", rank_map(job, device)},
                  {"inputs", inputs(flags)},
                  {"settings", resolved(settings, total_steps)}});
}

}  // namespace strain
