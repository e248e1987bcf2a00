#include "trainer/pretrained/head_choice.h"

#include <algorithm>
#include <set>

#include "trainer/data/columns/labels.h"

namespace strain {
namespace {

bool are_integers(const std::vector<std::string>& names) {
  return std::ranges::all_of(names, [](const std::string& name) { return integer_label(name).has_value(); });
}

// Whether the records could be giving indices of the head's outputs. A head whose own labels are numbers, as
// stars from 1 to 5 are, must be matched by name.
bool may_be_indices(const LabelSet& found, const StoredHead& stored) {
  return !are_integers(stored.names) &&
         (found.problem == ProblemType::kRegression || are_integers(found.names));
}

// Whole numbers can be scores as well as classes, and one label can be a list of one.
ProblemType problem_for(const StoredHead& stored, const FoundLabels& found) {
  const ProblemType guess = found.labels.problem;
  if (found.is_problem_given) return guess;
  if (found.needs_trained_head)
    return stored.problem.value_or(stored.names.size() == 1 ? ProblemType::kRegression : guess);
  const bool is_open = guess == ProblemType::kSingleLabel &&
                       (stored.problem != ProblemType::kRegression || are_integers(found.labels.names));
  return is_open ? stored.problem.value_or(guess) : guess;
}

std::optional<LabelSet> fit_to(const StoredHead& stored, const FoundLabels& found) {
  const LabelSet& wanted = found.labels;
  const std::vector<std::string>& names = wanted.names;
  LabelSet kept{problem_for(stored, found), stored.names};
  const bool has_same_count = names.size() == stored.names.size();
  const auto kept_if = [&](bool fits) {
    return fits || found.needs_trained_head ? std::optional(kept) : std::nullopt;
  };
  if (kept.problem == ProblemType::kRegression) {
    const bool has_same_outputs = wanted.problem == kept.problem ? has_same_count : stored.names.size() == 1;
    return kept_if(has_same_outputs && stored.problem.value_or(kept.problem) == kept.problem);
  }
  kept.as_vectors = wanted.as_vectors;
  if (wanted.as_vectors) return kept_if(has_same_count);

  const std::set<std::string> known(stored.names.begin(), stored.names.end());
  if (std::ranges::all_of(names, [&](const std::string& name) { return known.contains(name); }) &&
      wanted.problem != ProblemType::kRegression)
    return kept;
  kept.as_indices = may_be_indices(wanted, stored);
  if (found.needs_trained_head) return kept;
  // Data with fewer classes than the head belongs to another problem.
  if (kept.as_indices && integer_label(names.front()) >= 0 &&
      integer_label(names.back()) == std::ssize(stored.names) - 1)
    return kept;
  // A head whose labels were never named takes the records' names.
  if (has_same_count && stored.names == numbered_labels(names.size())) return LabelSet{kept.problem, names};
  return std::nullopt;
}

}  // namespace

std::optional<StoredHead> stored_head(const Fields& config) {
  const auto classifies = [](const std::string& name) { return name.ends_with("ForSequenceClassification"); };
  if (std::ranges::none_of(config.texts("architectures"), classifies)) return std::nullopt;
  StoredHead head;
  const Fields labels = config.child("id2label");
  head.names.resize(labels.keys().size());
  for (size_t i = 0; i < head.names.size(); ++i) {
    const std::string key = std::to_string(i);
    if (!labels.has(key)) config.refuse("id2label", "an object whose keys count up from \"0\"");
    head.names[i] = labels.shown(key).starts_with('"') ? labels.text(key, "") : labels.shown(key);
  }
  // transformers leaves its default of two labels out of the file.
  if (head.names.empty()) head.names = numbered_labels(config.integer("num_labels", 2, 1, 1 << 20));
  if (!config.has("problem_type")) return head;
  const auto* known = std::ranges::find(kProblemTypeNames, config.text("problem_type", ""));
  if (known == kProblemTypeNames.end())
    config.refuse("problem_type", "regression, single_label_classification or multi_label_classification");
  head.problem = static_cast<ProblemType>(known - kProblemTypeNames.begin());
  return head;
}

HeadChoice choose_head(const std::optional<StoredHead>& stored, const FoundLabels& found) {
  const std::optional<LabelSet> kept = stored ? fit_to(*stored, found) : std::nullopt;
  return {kept.value_or(found.labels), kept.has_value()};
}

}  // namespace strain
