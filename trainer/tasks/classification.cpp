// Sequence classification: a head predicts one class of a text, several, or numbers. The losses are those of
// transformers' AutoModelForSequenceClassification.
#include <ATen/ops/softplus.h>
#include <fmt/ranges.h>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/columns/labels.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/labeler.h"
#include "trainer/io/unicode.h"
#include "trainer/models/scope.h"
#include "trainer/tasks/class_scores.h"
#include "trainer/tasks/preview.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

class ClassificationEncoder : public Encoder {
 public:
  ClassificationEncoder(const Recipe& recipe, const Tokenizer& tokenizer)
      : recipe_(recipe), tokenizer_(tokenizer), labels_(recipe) {
    for (const std::string& name : recipe.classification.text_columns)
      texts_.push_back({name, "--text_column_names"});
    if (!recipe.text_column.empty()) texts_.push_back({recipe.text_column, "--text_column"});
  }

  ReadingHints hints() const override { return classification_hints(recipe_); }

  std::string settings() const override {
    const ClassificationSettings& given = recipe_.classification;
    const LabelSet& labels = given.labels;
    return fmt::format("classification {} {:?} {} {:?} {:?} {} {} {} {}", recipe_.max_seq_length.value(),
                       recipe_.text_column, given.text_columns, given.text_column_delimiter,
                       given.label_column, name_of(labels.problem), labels.names, labels.as_vectors,
                       labels.as_indices);
  }

  // With several columns to choose from, a guess could train on a record's id.
  std::optional<std::string> pick_columns(const Record& first) override {
    if (!texts_.empty()) return std::nullopt;
    texts_.push_back({"text", "--text_column"});
    if (first.find("text") != nullptr) return std::nullopt;
    std::vector<std::string> others = first.columns;
    std::erase(others, label_column_of(first, recipe_));
    if (first.find("sentence") != nullptr) others = {"sentence"};
    if (others.size() != 1) {
      throw Error(
          "no column \"text\"; the record has {}. Set --text_column, or join several with "
          "--text_column_names.",
          listed(first.columns));
    }
    texts_[0].name = others[0];
    return "texts are from column " + in_quotes(others[0]);
  }

  Encoded encode(const Record& record) const override {
    Encoded result;
    std::vector<float> values = labels_.read(record);
    std::vector<std::string> parts(texts_.size());
    std::ranges::transform(texts_, parts.begin(), [&](const TextColumn& text) {
      return text.read(record, result.record_notes).value_or("");
    });
    const int64_t limit = recipe_.max_seq_length.value();
    Encoding tokens = tokenizer_.encode_truncated(
        fmt::format("{}", fmt::join(parts, recipe_.classification.text_column_delimiter)), limit);
    const auto is_blank = [](const std::string& part) { return without_leading_space(part).empty(); };
    if (tokens.ids.empty() || std::ranges::all_of(parts, is_blank)) {
      result.record_notes.push_back({kLeftOut, "records that have no text"});
      return result;
    }
    if (tokens.was_truncated)
      result.record_notes.push_back({"cut", fmt::format("texts to {} tokens (--max_length)", limit)});
    result.examples.push_back({.source = std::move(tokens.ids), .values = std::move(values)});
    return result;
  }

 private:
  Recipe recipe_;
  const Tokenizer& tokenizer_;
  LabelReader labels_;
  std::vector<TextColumn> texts_;
};

// Returns a target for each output of each example. A class's target is 1 if the example has it, and else 0.
std::vector<float> dense_targets(std::span<const Example> examples, ProblemType problem, size_t outputs) {
  std::vector<float> targets(examples.size() * outputs);
  float* row = targets.data();
  for (const Example& example : examples) {
    if (problem == ProblemType::kRegression) {
      std::ranges::copy(example.values, row);
    } else {
      for (const float index : example.values) row[static_cast<size_t>(index)] = 1;
    }
    row += outputs;
  }
  return targets;
}

// Returns the sum of the examples' losses.
at::Tensor summed_class_loss(ProblemType problem, const at::Tensor& logits, const at::Tensor& targets) {
  if (problem == ProblemType::kSingleLabel) return logits.log_softmax(1).mul(targets).sum().neg();
  const at::Tensor losses = problem == ProblemType::kRegression
                                ? logits.sub(targets).square()
                                : at::softplus(logits).sub(logits.mul(targets));
  return losses.sum().div(logits.size(1));
}

at::Tensor classification_loss(const ModelOutput& output, Scope& scope, ProblemType problem) {
  const Batch& batch = scope.batch();
  const auto records = static_cast<double>(batch.step.records);
  const at::Tensor logits = classifier_logits(output);
  const at::Tensor targets =
      upload(dense_targets(batch.examples, problem, logits.size(1)), logits.device()).view_as(logits);
  if (problem != ProblemType::kRegression) {
    const at::Tensor is_right = problem == ProblemType::kSingleLabel
                                    ? logits.detach().argmax(1).eq(targets.argmax(1))
                                    : logits.gt(0).eq(targets.gt(0)).all(1);
    scope.add_sum("accuracy", is_right.to(at::kDouble).sum().div(records));
  }
  return summed_class_loss(problem, logits, targets).div(records);
}

class Classification : public Task {
 public:
  Classification()
      : Task({.name = "classification", .classifies = true, .reads_labels = true}, ModelKind::kEncoder) {}

  std::vector<std::string_view> flags(const Recipe& /*recipe*/) const override {
    return {"--text_column", "--text_column_names", "--text_column_delimiter", "--label_column",
            "--problem_type"};
  }

  void check(const Recipe& recipe) const override {
    if (recipe.text_column.empty() || recipe.classification.text_columns.empty()) return;
    throw Error("--text_column and --text_column_names both name the text. Drop one of them.");
  }

  std::optional<int64_t> sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                                         std::optional<int64_t> model_max_length) const override {
    return std::min(recipe.length_within(positions), model_max_length.value_or(INT64_MAX));
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<ClassificationEncoder>(recipe, tokenizer);
  }

  std::unique_ptr<Labeler> labeler(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const override {
    return std::make_unique<WholeExampleLabeler>();
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file and --text_column";
  }

  Loss loss(const LossContext& context) const override {
    return [problem = labels_of(context.model).problem](const ModelOutput& output, Scope& scope) {
      return classification_loss(output, scope, problem);
    };
  }

  std::vector<std::string> metric_names(const Model& model) const override {
    if (labels_of(model).problem == ProblemType::kRegression) return {};
    return {"accuracy"};
  }

  Scores score(const EvaluationPass& pass) const override {
    Inference& inference = pass.inference;
    const LabelSet& labels = labels_of(inference.model());
    const size_t outputs = labels.names.size();
    const Loss logits_of = [](const ModelOutput& output, Scope& /*scope*/) {
      return classifier_logits(output);
    };
    ClassTally tally(labels);
    double loss_sum = 0;
    pass.for_each_batch([&](std::span<const int64_t> records) {
      if (records.empty()) return void(inference.run(nullptr));
      const Batch batch =
          make_batch(inference.model(), pass.data, records,
                     {.device = inference.device(), .group = inference.group(), .loss = logits_of});
      const at::Tensor logits = inference.run(&batch).cpu().contiguous();
      const std::vector<float> targets = dense_targets(batch.examples, labels.problem, outputs);
      loss_sum +=
          summed_class_loss(labels.problem, logits, upload(targets, at::kCPU).view_as(logits)).item<double>();
      for (size_t first = 0; first < targets.size(); first += outputs)
        tally.add({logits.const_data_ptr<double>() + first, outputs}, {&targets[first], outputs});
    });
    tally.sums = inference.sum(tally.sums);
    Scores scores = tally.scores();
    scores.emplace(scores.begin(), "loss",
                   inference.sum({&loss_sum, 1})[0] / static_cast<double>(pass.example_count));
    return scores;
  }

  // In JSON, the labels are those that transformers' model takes.
  std::optional<std::string> preview(const Example& example, const PreviewStyle& style) const override {
    const LabelSet& labels = labels_of(style.model);
    const bool regresses = labels.problem == ProblemType::kRegression;
    if (style.json) {
      ExactJson targets = dense_targets({&example, 1}, labels.problem, labels.names.size());
      if (labels.problem == ProblemType::kSingleLabel) targets = static_cast<int64_t>(example.values[0]);
      if (regresses && labels.names.size() == 1) targets = example.values[0];
      return ExactJson{{"input_ids", example.source}, {"labels", targets}}.dump();
    }
    std::vector<std::string> shown(example.values.size());
    std::ranges::transform(example.values, shown.begin(), [&](float value) {
      return regresses ? fmt::format("{}", value) : in_quotes(labels.names.at(static_cast<size_t>(value)));
    });
    return fmt::format("{}\n--- label{}: {}", pooled_text(example.source, style),
                       shown.size() == 1 ? "" : "s", fmt::join(shown, ", "));
  }

 private:
  static const LabelSet& labels_of(const Model& model) { return model.classifier.value().labels; }
};

}  // namespace

const Task& classification_task() {
  static const Classification task;
  return task;
}

}  // namespace strain
