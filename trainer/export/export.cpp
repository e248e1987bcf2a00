#include "trainer/export/export.h"

#include <sys/resource.h>

#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

#include "runtime/error.h"
#include "trainer/export/folder.h"
#include "trainer/export/merge.h"
#include "trainer/export/model_assets.h"
#include "trainer/export/shards.h"
#include "trainer/io/file.h"
#include "trainer/io/links.h"
#include "trainer/pretrained/locate.h"
#include "trainer/pretrained/wrapped_tensors.h"
#include "trainer/pretrained/wrapper.h"
#include "trainer/remote/s3/upload.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// Returns the repository that --model_revision applies to, by the same rule as in training.
const std::string& repository_of_revision(const ModelFlags& flags) {
  if (!flags.model_name_or_path.empty()) return flags.model_name_or_path;
  return flags.config_name.empty() ? flags.tokenizer_name : flags.config_name;
}

// --config_name and --tokenizer_name override the files beside the weights. --model_name_or_path supplies
// whatever is still missing.
AssetSources find_model_assets(Job& job, const ModelFlags& flags, const fs::path& beside,
                               const Notify& notify) {
  AssetSources places{.folders = {beside}};
  require_inside(beside, "config.json");
  if (is_present(beside / "config.json")) places.config = beside / "config.json";
  if (has_tokenizer(beside)) places.tokenizer = beside;
  if (Commits commits; !flags.config_name.empty()) places.config = locate_config(job, flags, commits);
  if (!flags.tokenizer_name.empty()) {
    const std::string revision =
        flags.tokenizer_name == repository_of_revision(flags) ? flags.model_revision : "";
    places.tokenizer = fetch_model(flags.tokenizer_name, {.tokenizer = true, .others = export_only_files()},
                                   revision, notify)
                           .path;
    if (!has_tokenizer(*places.tokenizer)) {
      throw Error("{}: the folder has no tokenizer. Correct --tokenizer_name.", places.tokenizer->string());
    }
  }
  if (const std::string& name = flags.model_name_or_path; !name.empty()) {
    const auto model = fetch_model(name, {.others = export_only_files()}, flags.model_revision, notify);
    places.folders.push_back(model.path);
    if (!places.config) places.config = model.path / "config.json";
    if (!places.tokenizer &&
        has_tokenizer(fetch_model(name, {.tokenizer = true}, model.commit, notify).path)) {
      places.tokenizer = model.path;
    }
  }
  return places;
}

void report_model_assets(const AssetSources& places, const fs::path& beside, const Console& console) {
  if (places.config) console.say("config     {}", places.config->string());
  if (places.tokenizer) console.say("tokenizer  {}", places.tokenizer->string());
  if (places.config && places.tokenizer) return;
  std::string missing = places.config ? "tokenizer" : "config.json";
  if (!places.config && !places.tokenizer) missing += " or tokenizer";
  console.note(
      fmt::format("{} has no {}, so the export has none. For a whole model, name the one that the run "
                  "started from with --model_name_or_path.",
                  beside.string(), missing));
}

// Every rank's file of a DeepSpeed checkpoint stays open, and there may be more than the usual limit of 1024.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string megabytes(int64_t bytes) { return fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6); }

void check_free_space(const fs::path& folder, int64_t bytes, const char* remedy) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  if (unknown || space.capacity == 0 || std::cmp_less_equal(bytes, space.available)) return;
  throw Error("{}: the export takes {}, and {} are free. Free some space, or {}.", folder.string(),
              megabytes(bytes), megabytes(static_cast<int64_t>(space.available)), remedy);
}

// --model_name_or_path overrides the base model that the adapter names.
ModelFlags with_base_model(ModelFlags flags, const fs::path& adapter) {
  if (!flags.model_name_or_path.empty()) return flags;
  if (has_weights(adapter)) {
    flags.model_name_or_path = adapter;
  } else {
    std::tie(flags.model_name_or_path, flags.model_revision) = base_model_of(adapter);
  }
  return flags;
}

// Also makes `places` describe the merged model.
MergedModel merge_with_base(const StoredAdapter& adapter, const ModelFlags& flags, AssetSources& places,
                            const Console& console) {
  const auto note = [&](std::string_view text) { console.note(text); };
  const fs::path base =
      fetch_model(flags.model_name_or_path, {.weights = true}, flags.model_revision, note).path;
  console.say("base       {}", base.string());
  require_inside(adapter.folder(), kTrainedConfigFile);
  if (flags.config_name.empty() && is_present(adapter.folder() / kTrainedConfigFile))
    places.config = adapter.folder() / kTrainedConfigFile;
  MergedModel merged =
      merge_adapter(adapter, base, Fields::read(places.config.value(), "the model's configuration"));
  places.config_changes = merged.config_changes;
  return merged;
}

// A wrapper's weights outside its text model stay as they are stored, unless the run has changed them.
// DeepSpeed may have trained any of them.
Conversion conversion_for(const ExportSource& source, const AssetSources& places,
                          const TensorUpdates& updates, DType dtype) {
  Conversion conversion{dtype};
  if (source.is_deepspeed || !places.config || !is_wrapper_config(*places.config)) return conversion;
  for (const JoinedTensor& tensor : source.tensors) {
    if (!is_text_tensor(tensor.name) && !updates.contains(tensor.name) && !is_dequantized(tensor))
      conversion.kept.insert(tensor.name);
  }
  return conversion;
}

struct WrittenModel {
  std::vector<std::string> files;
  std::string summary;
};

// `check_names` gets the names of all files but the weights, so that it can throw before the slow part
// starts.
WrittenModel write_model(Job& job, const ExportFlags& flags, const fs::path& folder,
                         const std::function<void(const std::vector<std::string>&)>& check_names) {
  const Console console(job);
  const auto note = [&](std::string_view text) { console.note(text); };
  ModelFlags model = flags.model;
  StagedFolder out(folder,
                   {flags.checkpoint, model.model_name_or_path, model.config_name, model.tokenizer_name});

  allow_many_open_files();
  const ModelParts whole{.weights = true, .tokenizer = true, .others = export_only_files()};
  ExportSource source =
      open_source(is_s3_url(flags.checkpoint) ? fetch_model(flags.checkpoint, whole, "", note).path
                                              : fs::path(flags.checkpoint),
                  note);
  console.say("weights    {}: {}", source.path.string(), source.kind);
  std::optional<StoredAdapter> adapter;
  if (source.is_adapter) model = with_base_model(model, adapter.emplace(source.path).folder());
  AssetSources places = find_model_assets(job, model, source.beside, note);
  const MergedModel merged = adapter ? merge_with_base(*adapter, model, places, console) : MergedModel();
  if (adapter) source.tensors = merged.tensors;
  if (adapter && flags.dtype == DType::kBf16)
    note("bf16 rounds away an adapter's smallest updates; evaluate the export, or keep the default of fp32");
  report_model_assets(places, source.beside, console);
  const Conversion conversion = conversion_for(source, places, merged.updates, flags.dtype);
  if (!conversion.kept.empty())
    console.say("unchanged  {} tensors outside the text model, in their stored type", conversion.kept.size());
  const int64_t bytes = exported_bytes(source.tensors, conversion);
  check_free_space(folder, bytes, is_s3_url(flags.out) ? "set TMPDIR" : "choose another folder");

  std::vector<std::string> files = write_model_assets(places, source.tensors, flags.dtype, out.stage(), note);
  check_names(files);
  const auto weights =
      write_weights(source.tensors, conversion, flags.max_shard_size, out.stage(), merged.updates);
  files.insert(files.end(), weights.begin(), weights.end());
  out.publish(weights.back());
  return {files,
          fmt::format("{} tensors, {} in {}", source.tensors.size(), megabytes(bytes), name_of(flags.dtype))};
}

// mkdtemp() makes the folder private, since other users share TMPDIR.
fs::path make_upload_folder() {
  std::string folder = temporary_folder() / "strain-export-XXXXXX";
  if (mkdtemp(folder.data()) != nullptr) return folder;
  throw Error("{}: cannot write a folder there: {}. Set TMPDIR.", temporary_folder().string(),
              std::strerror(errno));
}

WrittenModel export_to_s3(Job& job, const ExportFlags& flags) {
  const Console console(job);
  const auto note = [&](std::string_view text) { console.note(text); };
  const ModelFlags& model = flags.model;
  Destination destination{
      .url = flags.out,
      .run_id = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()()),
      .inputs = {flags.checkpoint, model.model_name_or_path, model.config_name, model.tokenizer_name},
      .source = is_s3_url(flags.checkpoint)
                    ? flags.checkpoint
                    : (fs::current_path() / flags.checkpoint).lexically_normal().string(),
      .remedy = "An export replaces nothing: give another prefix."};
  claim_destination(destination, note);
  fs::path folder;
  WrittenModel written;
  try {
    folder = make_upload_folder();
    written = write_model(job, flags, folder, [&](const std::vector<std::string>& names) {
      destination.files = names;
      claim_destination(destination, note);
    });
  } catch (...) {
    release_destination(destination);
    std::error_code ignored;
    fs::remove(folder, ignored);
    throw;
  }
  // If the upload fails, the folder stays and the error names it.
  upload_model(folder, written.files, destination, note);
  fs::remove_all(folder);
  return written;
}

}  // namespace

std::string export_checkpoint(Job& job, const ExportFlags& flags) {
  if (std::error_code absent; fs::equivalent(flags.checkpoint, flags.out, absent)) {
    throw Error("{}: it is both the checkpoint and the destination. Name a new or empty folder.", flags.out);
  }
  if (!flags.model.model_revision.empty() && repository_of_revision(flags.model).empty())
    throw Error("--model_revision is for a model on the hub. Name one with --model_name_or_path.");
  check_revision(repository_of_revision(flags.model), flags.model.model_revision);
  const WrittenModel written = is_s3_url(flags.out)
                                   ? export_to_s3(job, flags)
                                   : write_model(job, flags, flags.out, [](const auto& /*names*/) {});
  return written.summary;
}

}  // namespace strain
