#include "trainer/run/found_labels.h"

#include "trainer/data/columns/labels.h"
#include "trainer/run/datasets.h"

namespace strain {

ModelFlags with_found_labels(Job& job, ModelFlags model, const DataFlags& data, bool training,
                             Commits& commits) {
  const Recipe& recipe = data.recipe;
  if (!recipe.task->traits.classifies) return model;
  FoundLabels& found = model.found_labels.emplace();
  found.is_problem_given = recipe.classification.problem.has_value();
  found.needs_trained_head = !training;
  if (!recipe.task->traits.reads_labels) return model;

  // The training files count as a whole, so that a label of the part that is held out of them is known too.
  DataFlags whole = data;
  whole.validation_split_percentage.reset();
  if (training) whole.must_evaluate = false;
  const DataSelection records = select_records(job, whole, training, commits);
  const ExactJson labels = ExactJson::parse(job.ask_first_rank([&] {
    // The records that a mixture holds out are in its training files.
    const bool has_own_files = !training && !records.held_out.files.empty();
    const LabelSet read = find_labels(has_own_files ? records.held_out.files : records.train.files, recipe);
    return ExactJson::array({read.problem, read.names, read.as_vectors}).dump();
  }));
  found.labels = {labels[0].get<ProblemType>(), labels[1].get<std::vector<std::string>>(),
                  labels[2].get<bool>()};
  return model;
}

}  // namespace strain
