#include "trainer/export/merge.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/export/stored_parts.h"

namespace strain {
namespace {

bool is_in_module(const std::string& name, std::initializer_list<std::string_view> modules) {
  const std::string dotted = '.' + name;
  return std::ranges::any_of(modules, [&](std::string_view module) {
    return dotted.find(fmt::format(".{}.", module)) != dotted.npos;
  });
}

bool is_embedding(const std::string& name) {
  return is_in_module(name, {"embed_tokens", "wte", "word_embeddings", "tok_embeddings", "shared"});
}

JoinedTensor renamed(JoinedTensor tensor, const std::string& name) {
  tensor.name = name;
  return tensor;
}

// If the adapter changes the embedding or a head that is tied to it, the merged model has both.
void untie_merged_head(const StoredAdapter& adapter, const Fields& config, TensorsByName& tensors,
                       MergedModel& merged) {
  const auto& whole = adapter.whole_tensors();
  if (!whole.contains(kCausalHead) && !adapter.modules().contains("lm_head") &&
      std::ranges::none_of(whole, is_embedding))
    return;
  if (tensors.contains(kCausalHead) && !config.flag("tie_word_embeddings", true)) return;
  const auto embedding = std::ranges::find_if(tensors, [](const auto& entry) {
    return is_in_module(entry.first, {"embed_tokens", "wte"});
  });
  if (embedding == tensors.end() || tensors.contains("shared.weight")) {
    throw Error(
        "{}: the adapter changes an embedding or a head that this model shares between modules. Merge it "
        "with "
        "PEFT's merge_and_unload().",
        adapter.folder().string());
  }
  tensors.try_emplace(kCausalHead, renamed(embedding->second, kCausalHead));
  merged.config_changes["tie_word_embeddings"] = "false";
}

void replace_whole_tensors(const StoredAdapter& adapter, bool classifies, TensorsByName& tensors) {
  for (const std::string& name : adapter.whole_tensors()) {
    const JoinedTensor own = in_one_piece(adapter.reader().tensors().at(std::string(kPeftPrefix) + name));
    const bool is_new_head = classifies && is_in_module(name, {"score", "classifier", "pooler", "head"});
    const StoredParts stored = find_stored(tensors, name);
    if (stored.parts.empty()) {
      if (!is_new_head) adapter.refuse_model(fmt::format("the model has no tensor \"{:.200}\"", name));
      tensors[name] = renamed(own, name);
      continue;
    }
    const bool has_new_tokens = (is_embedding(name) || name == kCausalHead) && own.shape.size() == 2 &&
                                stored.shape.size() == 2 && own.shape[1] == stored.shape[1];
    if (own.shape != stored.shape && !has_new_tokens && !is_new_head) {
      adapter.refuse_model(fmt::format("its tensor \"{}\" has the shape {}, where the model has {}", name,
                                       own.shape, stored.shape));
    }
    if (stored.parts.size() == 1 && stored.parts[0]->shape == stored.shape) {
      *stored.parts[0] = renamed(own, stored.parts[0]->name);
      continue;
    }
    int64_t first = 0;
    for (JoinedTensor* part : stored.parts) {
      *part = {part->name, part->shape, own.dtype, {{own.pieces[0].source, first, part->numel()}}};
      first += part->numel();
    }
  }
}

// PEFT's own folders do not keep the model's configuration, so the labels get transformers' default names.
void describe_classifier(const TensorsByName& tensors, const Fields& config, MergedModel& merged) {
  auto head = tensors.end();
  for (const char* name : {"score.weight", "classifier.weight", "classifier.out_proj.weight"}) {
    if (head == tensors.end()) head = tensors.find(name);
  }
  const std::vector<std::string> classes = config.texts("architectures");
  if (head == tensors.end() || head->second.shape.empty() || classes.empty() ||
      classes.front().ends_with("ForSequenceClassification"))
    return;
  const std::string& name = classes.front();
  const std::string family =
      name.substr(0, std::min({name.find("For"), name.find("LMHead"), name.find("Model")}));
  merged.config_changes["architectures"] = fmt::format("[{:?}]", family + "ForSequenceClassification");
  std::vector<std::string> by_id, by_label;
  for (int64_t id = 0; id < std::min(head->second.shape[0], head->second.numel()); ++id) {
    by_id.push_back(fmt::format(R"("{0}": "LABEL_{0}")", id));
    by_label.push_back(fmt::format(R"("LABEL_{0}": {0})", id));
  }
  merged.config_changes["id2label"] = fmt::format("{{{}}}", fmt::join(by_id, ", "));
  merged.config_changes["label2id"] = fmt::format("{{{}}}", fmt::join(by_label, ", "));
}

// Keeps the latest update of each of the experts' two parameters, since a layer's matrices are written in
// turns and each needs all of the parameter's B.
class LatestUpdates {
 public:
  std::shared_ptr<const LowRankUpdate> get(const StoredAdapter& adapter, const std::string& target,
                                           const std::vector<int64_t>& shape, bool transposed) {
    auto& [latest, update] = slots_.at(target.ends_with(kExpertsDown) ? 1 : 0);
    if (latest != target) update = std::make_shared<const LowRankUpdate>(adapter, target, shape, transposed);
    latest = target;
    return update;
  }

 private:
  std::array<std::pair<std::string, std::shared_ptr<const LowRankUpdate>>, 2> slots_;
};

// PEFT does not always record that GPT-2's matrices are transposed, and never that experts are.
bool is_transposed(const StoredAdapter& adapter, const std::string& target, const std::string& family) {
  if (names_experts(target)) return family == "gpt_oss";
  return (adapter.config().fan_in_fan_out || family == "gpt2" || family == "btlm") && target != "lm_head";
}

void add_updates(const StoredAdapter& adapter, const std::string& family, TensorsByName& tensors,
                 TensorUpdates& updates) {
  const auto latest = std::make_shared<LatestUpdates>();
  for (const std::string& target : adapter.modules()) {
    const StoredParts stored = find_stored(tensors, names_experts(target) ? target : target + ".weight");
    const auto has_floats = [](const JoinedTensor* part) { return widens_to_float(part->dtype); };
    if (stored.parts.empty() || !std::ranges::all_of(stored.parts, has_floats))
      adapter.refuse_model(fmt::format("the model has no linear layer \"{:.200}\"", target));
    const auto open = [&adapter, latest, target, shape = stored.shape,
                       flips = is_transposed(adapter, target, family)] {
      return latest->get(adapter, target, shape, flips);
    };
    open();  // this finds a wrong shape before anything is written
    int64_t start = 0;
    for (const JoinedTensor* part : stored.parts) {
      updates[part->name] = [open, start] {
        return TensorUpdate([update = open(), start](int64_t first, std::span<float> values) {
          update->add_to(start + first, values);
        });
      };
      start += part->numel();
    }
  }
}

}  // namespace

MergedModel merge_adapter(const StoredAdapter& adapter, const std::filesystem::path& base,
                          const Fields& config) {
  const TensorReader reader(base);
  adapter.check_base(base_model_digest(reader), base);
  TensorsByName tensors;
  for (const auto& [name, tensor] : reader.tensors()) tensors[name] = in_one_piece(tensor);

  MergedModel merged;
  const bool classifies = adapter.config().task_type == kClassifierTaskType;
  if (!classifies) untie_merged_head(adapter, config, tensors, merged);
  replace_whole_tensors(adapter, classifies, tensors);
  if (classifies) {
    std::erase_if(tensors, [](const auto& entry) {
      return is_in_module(entry.first, {"lm_head", "cls", "decoder"});
    });
    describe_classifier(tensors, config, merged);
  }
  add_updates(adapter, config.text("model_type", ""), tensors, merged.updates);
  merged.tensors.reserve(tensors.size());
  for (auto& [name, tensor] : tensors) merged.tensors.push_back(std::move(tensor));
  return merged;
}

}  // namespace strain
