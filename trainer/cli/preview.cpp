#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/cli/commands.h"
#include "trainer/pretrained/definition.h"
#include "trainer/report/console.h"
#include "trainer/report/example_text.h"
#include "trainer/run/datasets.h"
#include "trainer/run/found_labels.h"
#include "trainer/tasks/preview.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

constexpr int64_t kUsualExamples = 3;

// Returns the example with its labels as transformers has them. For a causal model, each label is then at its
// own token.
LabelledExample as_in_transformers(Example example, ModelKind kind) {
  if (kind == ModelKind::kEncoderDecoder)
    return {std::move(example.source), std::move(example.target), {}, true};
  if (kind == ModelKind::kDecoder) {
    example.labels.pop_back();
    example.labels.insert(example.labels.begin(), kNoLabel);
  }
  return {std::move(example.source), std::move(example.labels), std::move(example.lengths)};
}

std::string json_line(const LabelledExample& example) {
  nlohmann::ordered_json line{{"input_ids", example.ids}, {"labels", example.labels}};
  if (example.lengths.size() > 1) line["seq_lengths"] = example.lengths;
  return line.dump();
}

void show_spread(const Console& console, const char* title, const Dataset& data, uint64_t draw,
                 const Model& model) {
  LengthCounts sources, targets;
  int64_t labels = 0;
  for (int64_t record = 0; record < data.size(); ++record) {
    const Extent extent = data.extent(record);
    sources.add(extent.source);
    if (extent.target > 0) targets.add(extent.target);
    labels += data.label_count(record, draw);
  }
  console.say("{:10}{} example{}, {} tokens{}", title, data.size(), data.size() == 1 ? "" : "s",
              sources.total() + targets.total(),
              model.classifier ? "" : fmt::format(", of which {} are learned", labels));
  console.say("{:10}{}", targets.total() > 0 ? "  texts" : "  lengths", sources.spread());
  if (targets.total() > 0) console.say("{:10}{}", "  targets", targets.spread());
}

}  // namespace

void preview(Job& job, const PreviewFlags& flags) {
  const TrainFlags& train = flags.train;
  const Console console(job);
  console.notes(train.notes);
  Commits commits;
  const ModelPaths files{locate_config(job, train.model, commits),
                         locate_tokenizer(job, train.model, commits)};
  const Tokenizer tokenizer(files.tokenizer, new_tokens(train.model));
  const Task& task = *task_of(train.data.recipe);
  const ModelDefinition definition =
      define_model(files, with_found_labels(job, train.model, train.data, /*training=*/true, commits), &task,
                   nullptr, &tokenizer);
  console.notes(definition.notes);
  const Model& model = definition.model;
  const Datasets datasets = load_datasets(
      job, train.data, select_records(job, train.data, /*training=*/true, commits), tokenizer, model);

  const Dataset& data = *datasets.train;
  const int64_t shown =
      std::min(data.size(), flags.examples.value_or(flags.json ? data.size() : kUsualExamples));
  const Marks marks = terminal_columns() ? kColouredMarks : kPlainMarks;
  if (!flags.json && shown > 0)
    console.say("{} is {}marked like this{}.\n",
                !model.classifier                             ? "What the model learns"
                : model.classifier->pooling == Pooling::kMean ? "The text over which the head averages"
                                                              : "The token that the head reads",
                marks.open, marks.close);
  for (int64_t record = 0; record < shown; ++record) {
    if (const auto text =
            task.preview(data.example(record, train.seed), {model, tokenizer, marks, flags.json})) {
      flags.json
          ? console.say("{}", *text)
          : console.say("--- example {}: {} tokens\n{}\n", record + 1, data.extent(record).tokens(), *text);
      continue;
    }
    const LabelledExample example = as_in_transformers(data.example(record, train.seed), model.kind);
    if (flags.json) {
      console.say("{}", json_line(example));
      continue;
    }
    console.say("--- example {}: {} tokens, {} learned\n{}\n", record + 1, data.extent(record).tokens(),
                data.label_count(record, train.seed), marked_text(example, tokenizer, marks));
  }
  if (flags.json) return;
  show_spread(console, "training", data, train.seed, model);
  if (datasets.held_out) show_spread(console, "held out", *datasets.held_out, train.seed, model);
}

}  // namespace strain
