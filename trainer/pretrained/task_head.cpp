#include "trainer/pretrained/task_head.h"

#include "runtime/error.h"
#include "trainer/data/columns/labels.h"
#include "trainer/data/files/column_names.h"
#include "trainer/models/specs.h"
#include "trainer/pretrained/head_choice.h"
#include "trainer/pretrained/locate.h"
#include "trainer/pretrained/stored_adapter.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

constexpr const char* kPadTokenKey = "pad_token_id";

// Returns the number of outputs of the head that the adapter holds, if there is such an adapter.
std::optional<size_t> outputs_in_adapter(const ModelPaths& files) {
  if (!files.adapter) return std::nullopt;
  const StoredAdapter adapter(*files.adapter);
  for (const char* name : {"score.weight", "classifier.weight", "classifier.out_proj.weight"}) {
    const auto found = adapter.reader().shapes().find(std::string(kPeftPrefix) + name);
    if (found != adapter.reader().shapes().end() && found->second.size() == 2 && numel_of(found->second) > 0)
      return found->second[0];
  }
  return std::nullopt;
}

// As in TRL, the EOS token pads if the tokenizer has no pad token. A classifier keeps the one it learned
// with.
std::optional<int32_t> pad_token_for(const ModelDefinition& made, const HeadInputs& inputs,
                                     bool is_classifier) {
  const TokenRoles roles = inputs.tokenizer != nullptr ? inputs.tokenizer->roles() : TokenRoles();
  const std::optional<int64_t> configured = read_padding(made.config, made.model.dimensions.vocabulary);
  if (configured &&
      (overrides_key(inputs.flags.config_overrides, kPadTokenKey) || (is_classifier && !roles.pad)))
    return static_cast<int32_t>(*configured);
  return roles.pad ? roles.pad : roles.eos;
}

void describe_head(Fields& config, const Model& model, bool has_problem_type) {
  const Classifier& classifier = model.classifier.value();
  config.set("architectures", ExactJson::array({model.classifier_architecture}).dump());
  nlohmann::json names, indices;
  for (size_t i = 0; i < classifier.labels.names.size(); ++i) {
    names[std::to_string(i)] = classifier.labels.names[i];
    indices[classifier.labels.names[i]] = i;
  }
  config.set("id2label", names.dump());
  config.set("label2id", indices.dump());
  for (const char* key : {"num_labels", "problem_type"}) config.erase(key);
  if (has_problem_type) config.set("problem_type", name_of(classifier.labels.problem));
  if (classifier.pad_token) config.set(kPadTokenKey, std::to_string(*classifier.pad_token));
}

std::string prediction_text(const LabelSet& labels) {
  const size_t count = labels.names.size();
  if (labels.problem == ProblemType::kRegression)
    return count == 1 ? "a number" : fmt::format("{} numbers", count);
  return fmt::format("{} of {} labels ({})", labels.problem == ProblemType::kSingleLabel ? "one" : "any",
                     count, listed(labels.names));
}

std::string head_note(const std::optional<StoredHead>& stored, const HeadChoice& choice, bool is_evaluated) {
  const std::string prediction = prediction_text(choice.labels);
  if (choice.keeps_weights) return "the model's head is kept, and predicts " + prediction;
  if (is_evaluated) return "warning: the model has no trained head, so the scores are those of a random one";
  if (!stored) return "a new head predicts " + prediction;
  return fmt::format("the model's head, for {}, does not fit the records; a new one predicts {}",
                     listed(stored->names), prediction);
}

// `strain plan` reads no records, so it assumes the model's own labels, or else two.
HeadChoice head_for(const std::optional<StoredHead>& stored, const HeadInputs& inputs) {
  const std::optional<FoundLabels>& found = inputs.flags.found_labels;
  if (!inputs.task->traits.reads_labels) {
    const bool fits = stored && stored->names.size() == 1;
    if (stored && !fits && found && found->needs_trained_head) {
      throw Error(
          "{}: the model predicts {} labels, and a reward model has one output. Give --task classification.",
          inputs.asked.origin(), stored->names.size());
    }
    return {{ProblemType::kRegression, fits ? stored->names : numbered_labels(1)}, fits};
  }
  if (!found) return {{.names = stored ? stored->names : numbered_labels(2)}, stored.has_value()};
  HeadChoice choice = choose_head(stored, *found);
  if (choice.labels.problem != ProblemType::kSingleLabel || choice.labels.names.size() > 1) return choice;
  throw Error("every record has the label {}, so there is nothing to tell apart. Check --label_column.",
              listed(found->labels.names));
}

}  // namespace

ModelDefinition with_task_head(ModelDefinition made, const HeadInputs& inputs) {
  std::optional<StoredHead> stored = stored_head(inputs.asked);
  // PEFT's own folders do not name the labels.
  const std::optional<size_t> adapted = outputs_in_adapter(inputs.files);
  if (adapted && (!stored || stored->names.size() != adapted)) stored = {numbered_labels(*adapted)};
  if (inputs.task == nullptr || !inputs.task->traits.classifies) {
    if (!stored || inputs.weights == nullptr || inputs.tokenizer == nullptr) return made;
    throw Error(
        "{}: the model is a classifier, and has no head that predicts tokens. Train or evaluate it with "
        "--task "
        "classification or --task reward, or give the model that it was made from.",
        inputs.asked.origin());
  }
  if (made.model.classifier_architecture.empty()) {
    throw Error(
        "{}: transformers has no sequence classifier for a {} model, so nothing could load the result. For "
        "--task {}, choose a model of another family.",
        inputs.asked.origin(), made.config.text("model_type", ""), inputs.task->traits.name);
  }
  const HeadChoice choice = head_for(stored, inputs);
  if (adapted && !choice.keeps_weights) {
    throw Error(
        "{}: the adapter's head, for {}, does not fit this task, which predicts {}. For a new head, first "
        "merge "
        "the adapter with strain export.",
        inputs.files.adapter->string(), listed(stored->names), prediction_text(choice.labels));
  }
  const Classifier classifier{.labels = choice.labels,
                              .pad_token = pad_token_for(made, inputs, stored.has_value())};
  make_classifier(made.model, made.config, classifier, choice.keeps_weights && !adapted);
  describe_head(made.config, made.model, inputs.task->traits.reads_labels);
  if (const std::optional<FoundLabels>& found = inputs.flags.found_labels)
    made.notes.push_back(head_note(stored, choice, found->needs_trained_head));
  return made;
}

void adapt_classifier_assets(const Model& model, const Tokenizer& tokenizer,
                             std::map<std::string, std::string>& assets) {
  if (!model.classifier) return;
  assets.erase(kGenerationConfig);
  const std::optional<int32_t> pad_token = model.classifier->pad_token;
  if (!pad_token) return;
  const auto set = [&](const char* file, const char* key, const ExactJson& value) {
    ExactJson settings = ExactJson::parse(assets.at(file));
    settings[key] = value;
    assets[file] = settings.dump(2) + '\n';
  };
  set(assets.contains(kTrainedConfigFile) ? kTrainedConfigFile : "config.json", kPadTokenKey, *pad_token);
  // Making an ordinary token the pad token would change how texts are tokenized.
  if (!tokenizer.roles().pad && tokenizer.is_special(*pad_token))
    set("tokenizer_config.json", "pad_token", tokenizer.token(*pad_token));
}

}  // namespace strain
