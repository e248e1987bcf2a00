#include "trainer/pretrained/task_head.h"

#include "runtime/error.h"
#include "trainer/data/columns/labels.h"
#include "trainer/data/files/column_names.h"
#include "trainer/models/specs.h"
#include "trainer/pretrained/head_choice.h"
#include "trainer/pretrained/locate.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

constexpr const char* kPadTokenKey = "pad_token_id";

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

void describe_head(Fields& config, const Classifier& classifier, bool has_problem_type) {
  std::string architecture = config.texts("architectures").front();
  architecture.resize(std::min(architecture.rfind("For"), architecture.rfind("LMHeadModel")));
  config.set("architectures", ExactJson::array({architecture + "ForSequenceClassification"}).dump());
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
  const std::optional<StoredHead> stored = stored_head(inputs.asked);
  if (inputs.task == nullptr || !inputs.task->traits.classifies) {
    if (!stored || inputs.weights == nullptr || inputs.tokenizer == nullptr) return made;
    throw Error(
        "{}: the model is a classifier, and has no head that predicts tokens. Train or evaluate it with "
        "--task "
        "classification or --task reward, or give the model that it was made from.",
        inputs.asked.origin());
  }
  const HeadChoice choice = head_for(stored, inputs);
  const Classifier classifier{.labels = choice.labels,
                              .pad_token = pad_token_for(made, inputs, stored.has_value())};
  make_classifier(made.model, made.config, classifier, choice.keeps_weights);
  describe_head(made.config, classifier, inputs.task->traits.reads_labels);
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
  set("config.json", kPadTokenKey, *pad_token);
  // Making an ordinary token the pad token would change how texts are tokenized.
  if (!tokenizer.roles().pad && tokenizer.is_special(*pad_token))
    set("tokenizer_config.json", "pad_token", tokenizer.token(*pad_token));
}

}  // namespace strain
