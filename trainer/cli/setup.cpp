#include "trainer/cli/setup.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "trainer/cli/facts.h"
#include "trainer/cli/libtorch.h"
#include "trainer/io/input_file.h"
#include "trainer/run/footprint.h"
#include "trainer/zero/loss_scaler.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

std::vector<Fact> joined(std::vector<Fact> first, const std::vector<Fact>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void inherit(const char* name, const std::vector<Fact>& from, std::vector<Fact>& to) {
  const auto old = std::ranges::find(from, name, &Fact::name);
  if (old != from.end()) *std::ranges::find(to, name, &Fact::name) = *old;
}

// Such a model is the run's own product, and its weights are not read.
bool is_product_of_run(const TrainFlags& flags, const Checkpoint& checkpoint) {
  const fs::path model = flags.model.model_name_or_path;
  std::error_code absent;
  return !model.empty() && (fs::equivalent(model, checkpoint.folder, absent) ||
                            fs::equivalent(model, flags.output_dir, absent) ||
                            (is_checkpoint(model) && fs::equivalent(model / "..", flags.output_dir, absent)));
}

// Why the same files and flags may give other examples than they did for a checkpoint of the first release.
std::string changed_data_rules(const Recipe& recipe) {
  const char* of_task =
      recipe.task == Task::kSft
          ? "renders the model's own chat template, keeps the key order and numbers of JSON, obeys "
            "more fields of a conversation, "
      : recipe.task == Task::kClm && recipe.separate_documents
          ? "ends each document with the EOS token (--separate_documents false does not), "
          : "";
  return fmt::format(
      "since that checkpoint was written, strain {}tokenizes as AutoTokenizer does, and holds out a share of "
      "every file",
      of_task);
}

}  // namespace

Setup::Setup(Job& its_job, const TrainFlags& its_flags) : job(its_job), flags(its_flags), console(its_job) {
  console.notes(flags.notes);
  check_agreement(job, facts_of_launch(flags));
  claim_folder();
  origin = find_origin(job, flags);
  if (origin.checkpoint) start = origin.checkpoint->manifest.run;
  const DeviceChoice choice = choose_device(job, flags.model.use_cpu);
  job.together([&] {
    ResumedSettings resolved = resolve_for(origin, flags.engine, job.self().size);
    settings = std::move(resolved.settings);
    start.batch = resolved.asked;
    device = start_computing(job, choice, settings.precision, settings.tf32);
    footprint = footprint_of(flags, settings);
  });
  check_folder(/*is_last_check=*/false);
  console.notes(settings.notes);
  console.notes(vet_kernels(job, *device, settings.precision));
  read_inputs();

  std::vector<Fact> of_inputs;
  job.together([&] {
    timeline.emplace(flags, inputs.train->size(), settings.batch.global_size, start.totals);
    of_inputs =
        facts_of_inputs(flags, pretrained->config, pretrained->model.units, pretrained->weights, inputs);
    if (origin.checkpoint && is_product_of_run(flags, *origin.checkpoint))
      inherit(kStartingWeights, start.facts, of_inputs);
  });
  start.total_steps = timeline->total_steps();
  start.command = command_digest();
  start.data_rules = kDataRules;
  if (start.baseline && start.baseline->data != inputs.held_out_fingerprint) start.baseline.reset();
  start.facts = joined(of_inputs, facts_of_settings(settings, start.total_steps));
  check_agreement(job, joined(facts_of_work(settings, inputs), start.facts));
  if (origin.checkpoint) compare_with_checkpoint(of_inputs);
  on_first_rank([&] {
    finished = start.totals.steps == start.total_steps && !ends_in_skipped_steps(start.counters, settings) &&
               folder->has_finished(origin);
  });
  finished = !job.exchange(finished ? "finished" : "").front().empty();
  if (!finished) check_folder(/*is_last_check=*/true);
}

void Setup::on_first_rank(const std::function<void()>& work) const {
  job.together([&] {
    if (leads()) work();
  });
}

// A run that has finished writes nothing unless it is extended, which shows only once its data is counted.
void Setup::check_folder(bool is_last_check) const {
  on_first_rank([&] {
    if (is_last_check || !folder->has_finished(origin)) folder->check(origin, footprint);
  });
}

void Setup::claim_folder() {
  on_first_rank([&] { folder = std::make_unique<OutputFolder>(flags.output_dir, console); });
  const std::string guard = job.exchange(folder ? folder->guard().file().filename().string() : "").front();
  token = guard.substr(guard.rfind('-') + 1);
  bool seen = false;
  job.together([&] {
    std::error_code exists;
    fs::create_directories(flags.output_dir, exists);  // an NFS client then forgets that it was not there
    seen = is_present(fs::path(flags.output_dir) / guard);
  });
  const std::vector<std::string> blind_hosts = job.exchange(seen ? "" : job.self().host);
  const auto blind = std::ranges::find_if_not(blind_hosts, &std::string::empty);
  folder_is_shared = blind == blind_hosts.end();
  if (folder_is_shared) return;
  const std::string cause = fmt::format("{}: rank {} on {} does not see the output folder of rank 0",
                                        flags.output_dir, blind - blind_hosts.begin(), *blind);
  job.together([&] {
    const CheckpointFlags& saving = flags.checkpoints;
    if (saving.save_strategy == SaveStrategy::kNo && !saving.save_minutes) return;
    throw Error(
        "{}, and checkpoints need one that all ranks share. Give another --output_dir, or --save_strategy "
        "no.",
        cause);
  });
  console.note(fmt::format("warning: {}, so the run cannot save if it is stopped", cause));
}

void Setup::read_inputs() {
  Commits commits{.earlier = start.commits};
  const ModelPaths paths = locate_model(job, flags.model, commits);
  job.together([&] {
    pretrained = std::make_unique<Pretrained>(paths, flags.model, flags.data.recipe.task, flags.seed);
    companions = pretrained->companions();
  });
  console.notes(pretrained->notes);
  const Selections records = select_records(job, flags.data, /*training=*/true, commits);
  start.commits = commits.used;

  footprint.companions = companions;
  footprint.inputs.push_back(paths.config);
  for (const auto* files : {&pretrained->tokenizer.files(), &records.train.files, &records.held_out.files})
    footprint.inputs.insert(footprint.inputs.end(), files->begin(), files->end());
  check_folder(/*is_last_check=*/false);
  on_first_rank([&] {
    if (!flags.checkpoints.export_to.empty())
      s3_export = std::make_unique<S3Export>(flags, *folder, companions, console);
  });

  if (Recipe& recipe = flags.data.recipe; recipe.task == Task::kSft) {
    if (recipe.chat_date.empty())
      recipe.chat_date = start.chat_date.empty() ? todays_date(job) : start.chat_date;
    start.chat_date = recipe.chat_date;
  }
  const Model& model = pretrained->model;
  inputs = load_inputs(job, flags.data, records, pretrained->tokenizer,
                       {model.dimensions.vocabulary, model.positions});
  if (Recipe& recipe = flags.data.recipe; recipe.task != Task::kSummarization)
    recipe.max_seq_length =
        sequence_length(recipe, model.positions, pretrained->tokenizer.model_max_length());
}

// The schedules are compared over the run's old length, since a run may be extended.
void Setup::compare_with_checkpoint(const std::vector<Fact>& of_inputs) {
  const Checkpoint& checkpoint = origin.checkpoint.value();
  const RunState& saved = checkpoint.manifest.run;
  std::vector<std::string> changes;
  for (const auto& [name, was, is] :
       differences(saved.facts, joined(of_inputs, facts_of_settings(settings, saved.total_steps)))) {
    if (name == kPrecision) start.counters.loss_scale = LossScaler(settings, job.self().size).state();
    changes.push_back(fmt::format("{} was {}, and is now {}", name, was, is));
    if (name == kTrainingData && saved.data_rules < kDataRules)
      changes.push_back(changed_data_rules(flags.data.recipe));
  }
  job.together([&] {
    if (changes.empty() || flags.checkpoints.accept_changes) return;
    throw Error(
        "{}: the run has changed since this checkpoint: {}. Undo that, or give --accept_changes to resume "
        "regardless, or another --output_dir.",
        checkpoint.folder.string(), fmt::join(changes, "; "));
  });
  console.notes(changes);
  if (saved.total_steps != start.total_steps) {
    console.note(
        fmt::format("the run had {} steps in all, and now has {}; the learning rate follows the new length",
                    saved.total_steps, start.total_steps));
  }
}

}  // namespace strain
