#include "trainer/formats/deepspeed/zero_checkpoint.h"

#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "trainer/formats/deepspeed/zero_partitions.h"
#include "trainer/formats/torch_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Tensors = std::map<std::string, JoinedTensor>;

constexpr const char* kRole = "the checkpoint's model file";

// Returns the entries of a dictionary that may be absent. DeepSpeed writes None if a run has no such thing,
// and its older versions omit the key.
TorchFile::Entries optional_dict(const TorchFile& file, const char* key) {
  const Pickled& value = file.root().at(key);
  return value.is_none() ? TorchFile::Entries() : file.entries(value, in_quotes(key));
}

std::vector<JoinedTensor> tensors_of_shapes(const TorchFile& file, const TorchFile::Entries& shapes) {
  std::vector<JoinedTensor> tensors;
  for (const auto& [name, shape] : shapes) tensors.push_back({name, file.shape(*shape, name)});
  return tensors;
}

ParameterGroups parameter_groups(const TorchFile& model) {
  ParameterGroups groups;
  int64_t count = 0;
  for (const Pickled* shapes : model.root().at("param_shapes").items) {
    groups.push_back(tensors_of_shapes(model, model.entries(*shapes, "a group of \"param_shapes\"")));
    count += std::ssize(groups.back());
    if (count > kMaxTensorsInFile) refuse_too_many_tensors(model.path());
  }
  return groups;
}

std::vector<JoinedTensor> frozen_at_stage_3(const ZeroFiles& files, const TorchFile& model, int64_t ranks) {
  std::vector<JoinedTensor> tensors = tensors_of_shapes(model, optional_dict(model, "frozen_param_shapes"));
  for (int64_t rank = 0; rank < ranks && !tensors.empty(); ++rank) {
    const TorchFile file(files.model_file(rank), kRole);
    const TorchFile::Entries entries = optional_dict(file, "frozen_param_fragments");
    std::map<std::string, const Pickled*> fragments(entries.begin(), entries.end());
    for (JoinedTensor& tensor : tensors) {
      const int64_t part = partition_numel(tensor.numel(), ranks);
      std::shared_ptr<const StoredTensor> fragment;
      if (const Pickled* value = fragments[tensor.name]) {
        fragment = std::make_shared<StoredTensor>(file.tensor(*value, tensor.name));
        if (rank == 0) tensor.dtype = fragment->dtype;
      }
      if (!fragment || fragment->numel != part || fragment->dtype != tensor.dtype) {
        throw Error("{}: it lacks this rank's part of the frozen weight {}. Are the files all from one run?",
                    file.path().string(), in_quotes(tensor.name));
      }
      tensor.pieces.push_back({fragment, 0, std::clamp<int64_t>(tensor.numel() - rank * part, 0, part)});
    }
  }
  return tensors;
}

void add_alias(Tensors& tensors, const std::string& alias, const std::string& name) {
  if (const auto found = tensors.find(name); found != tensors.end())
    (tensors[alias] = found->second).name = alias;
}

// Adds the rest of the module's state: its buffers and, below stage 3, whatever the optimizer does not train.
// Names that share their values in the module stay tied, even in checkpoints that predate "shared_params".
// Returns the names for which the checkpoint has no values.
std::vector<std::string> add_module(Tensors& tensors, const TorchFile& model, bool is_stage_3) {
  std::set<std::string_view> buffers;
  for (const Pickled* name : model.root().at("buffer_names").items) {
    if (std::ssize(name->text) <= kMaxTensorNameBytes) buffers.insert(name->text);
  }
  std::vector<StoredTensor> rest;
  std::vector<std::string> missing;
  std::map<std::tuple<int64_t, std::vector<int64_t>, std::vector<int64_t>>, std::string> places;
  for (const auto& [name, value] : model.entries(model.root().at("module"), "\"module\"")) {
    if (is_stage_3 && tensors.contains(name)) continue;
    if (!TorchFile::is_tensor(*value) || (is_stage_3 && !buffers.contains(name))) {
      missing.push_back(name);
    } else if (StoredTensor stored = model.tensor(*value, name); tensors.contains(name)) {
      places.try_emplace({stored.offset_bytes, stored.shape, stored.strides}, name);
    } else {
      rest.push_back(std::move(stored));
    }
  }
  for (const StoredTensor& stored : rest) {
    const auto tied = places.find({stored.offset_bytes, stored.shape, stored.strides});
    if (tied != places.end()) {
      add_alias(tensors, stored.name, tied->second);
    } else {
      tensors[stored.name] = in_one_piece(stored);
    }
  }
  return missing;
}

bool excludes_frozen(const TorchFile& model, int64_t stage) {
  const auto is_key = [](const Pickled* item) { return item->text == "frozen_param_shapes"; };
  return stage >= 2 && std::ranges::any_of(model.root().items, is_key) &&
         model.root().at("frozen_param_shapes").is_none();
}

}  // namespace

ZeroCheckpoint read_zero_checkpoint(const std::filesystem::path& folder) {
  const ZeroFiles files(folder);
  const TorchFile model(files.model_file(0), kRole);
  if (!model.root().at("ds_autoep_layers").items.empty() || !model.root().at("autoep_layers").items.empty()) {
    refuse_parallelism(model.path(), "expert");
  }
  ZeroCheckpoint result;
  Tensors tensors;
  const auto add = [&](std::vector<JoinedTensor> more) {
    for (JoinedTensor& tensor : more) tensors[std::string(tensor.name)] = std::move(tensor);
  };
  if (model.root().at("param_shapes").is_none() && !files.is_stage_3()) {
    result.kind = "a DeepSpeed checkpoint without ZeRO";
    result.notes.emplace_back("the weights are the model's own, in the precision that it was trained in");
  } else {
    const ZeroPartitions partitions(files);
    result.kind = fmt::format("a ZeRO-{} checkpoint of {} rank{}", partitions.stage(), partitions.ranks(),
                              partitions.ranks() == 1 ? "" : "s");
    if (files.is_stage_3()) add(frozen_at_stage_3(files, model, partitions.ranks()));
    add(partitions.join(parameter_groups(model)));
    if (excludes_frozen(model, partitions.stage())) {
      result.notes.emplace_back(
          "it was saved with exclude_frozen_parameters, so any frozen weights are left out");
    }
  }
  for (const auto& [alias, name] : optional_dict(model, "shared_params"))
    add_alias(tensors, alias, name->text);
  if (const auto missing = add_module(tensors, model, files.is_stage_3()); !missing.empty()) {
    result.notes.push_back(fmt::format("it holds no tensor for {}, so that is left out (names left out: {})",
                                       in_quotes(missing.front()), missing.size()));
  }
  for (auto& [name, tensor] : tensors) result.tensors.push_back(std::move(tensor));
  return result;
}

}  // namespace strain
