#include "trainer/config/recipe_file.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime/error.h"
#include "trainer/config/foreign_options.h"
#include "trainer/config/mixture_keys.h"
#include "trainer/config/unknown_flag.h"
#include "trainer/config/words.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr const char* kSourceKeys =
    "train_file validation_file dataset_name dataset_config_name dataset_revision dataset_train_split "
    "dataset_test_split";
constexpr const char* kEvaluationKeys = "do_eval eval_strategy eval_steps eval_on_start";

// A flag on the command line wins over its own key. It also wins over the keys that would undo it, or that
// describe what it has replaced.
struct Replacement {
  enum When { kAlways, kIfTrue, kIfFalse, kIfChanged, kInEvaluate };

  const char* flag;
  When when;
  const char* keys;
};

constexpr std::array kReplacements = std::to_array<Replacement>({
    {"train_file", Replacement::kAlways, kSourceKeys},
    {"train_file", Replacement::kAlways, kMixtureKeys},
    {"validation_file", Replacement::kInEvaluate, kSourceKeys},
    {"validation_file", Replacement::kInEvaluate, kMixtureKeys},
    {"dataset_name", Replacement::kAlways, "train_file"},
    {"dataset_name", Replacement::kAlways, kMixtureKeys},
    {"dataset_name", Replacement::kIfChanged, "dataset_revision"},
    {"validation_split_percentage", Replacement::kAlways, "test_split_size"},
    {"model_name_or_path", Replacement::kIfChanged, "model_revision"},
    {"lr_scheduler_type", Replacement::kIfChanged, "lr_scheduler_kwargs"},
    {"num_train_epochs", Replacement::kAlways, "max_steps"},
    {"warmup_ratio", Replacement::kAlways, "warmup_steps"},
    {"max_length", Replacement::kAlways, "max_seq_length"},
    {"max_seq_length", Replacement::kAlways, "max_length"},
    {"chat_template", Replacement::kAlways, "chat_template_path"},
    {"chat_template_path", Replacement::kAlways, "chat_template"},
    {"keep_linebreaks", Replacement::kAlways, "no_keep_linebreaks"},
    {"no_keep_linebreaks", Replacement::kAlways, "keep_linebreaks"},
    {"bf16", Replacement::kIfTrue, "fp16"},
    {"fp16", Replacement::kIfTrue, "bf16"},
    {"do_eval", Replacement::kIfFalse, kEvaluationKeys},
});

bool has_word(std::string_view words, const std::string& word) {
  return std::ranges::count(split(words), word) > 0;
}

// Returns the row of a table of flags that has this name, for one of these commands.
template <class Row>
const Row* row_named(std::span<const Row> table, const std::string& name, unsigned commands) {
  const auto found = std::ranges::find_if(
      table, [&](const Row& row) { return (row.commands & commands) != 0 && has_word(row.names, name); });
  return found == table.end() ? nullptr : &*found;
}

// YAML lets a number have underscores, as in 10_000.
std::string value_text(const Option& option, const YamlNode& value) {
  const std::string_view placeholder = option.value;
  if (value.is_mapping() && placeholder == "JSON") return value.json();
  if (!value.is_scalar())
    throw Error("{} takes no nested or empty values. Correct its indentation.", split(option.names).front());
  std::string digits = value.text;
  std::erase(digits, '_');
  return (placeholder == "N" || placeholder == "X") && to_number(digits) ? digits : value.text;
}

}  // namespace

RecipeFile::RecipeFile(const Subcommand& subcommand, TypedFlags typed, Arguments& arguments)
    : subcommand_(subcommand),
      typed_(std::move(typed)),
      arguments_(arguments),
      name_(arguments.train.recipe_file),
      root_(parse_yaml(read_text(name_, "the recipe"), name_, arguments.train.notes)) {
  if (!root_.is_mapping()) {
    throw Error(
        "{}, line {}: a recipe has a key and a value on each line, as in \"learning_rate: 2e-5\". Check that "
        "this is the right file.",
        name_, root_.line);
  }
  for (YamlNode& entry : root_.children) std::ranges::replace(entry.key, '-', '_');
}

void RecipeFile::set_environment() const {
  const YamlNode* variables = root_.find("env");
  if (variables == nullptr) return;
  at(*variables, [&] {
    if (!variables->is_mapping())
      throw Error("env is not a mapping. Put a line \"NAME: value\" under it for each variable.");
    std::vector<std::string> names;
    for (const YamlNode& variable : variables->children) {
      if (!variable.is_scalar() || setenv(variable.key.c_str(), variable.text.c_str(), 1) != 0)
        throw Error("cannot set the variable {}. Give it a plain name and one value.",
                    in_quotes(variable.key));
      names.push_back(excerpt(variable.key));
    }
    if (!names.empty()) note("env sets " + join(names));
  });
}

void RecipeFile::apply() {
  std::vector<const YamlNode*> mixture, evaluation;
  for (const YamlNode& entry : root_.children) {
    if (entry.key == "env" || is_replaced(entry)) continue;
    if (has_word(kMixtureKeys, entry.key)) {
      if (!entry.is_null() && !(entry.is_list() && entry.children.empty())) mixture.push_back(&entry);
    } else if (has_word(kEvaluationKeys, flag_name(entry))) {
      evaluation.push_back(&entry);
    } else {
      at(entry, [&] { apply_key(entry); });
    }
  }
  apply_mixture(mixture);

  // The recipe's held-out records have gone with its data. That is no reason to refuse to train.
  const bool has_lost_held_out = replaced_.contains("train_file") && !arguments_.train.data.holds_out();
  std::vector<std::string> skipped;
  for (const YamlNode* entry : evaluation) {
    if (!has_lost_held_out) {
      at(*entry, [&] { apply_key(*entry); });
    } else if (!entry->is_null() && to_boolean(entry->text) != false) {
      skipped.push_back(entry->key);
    }
  }

  for (const auto& [flag, keys] : replaced_) note(fmt::format("--{} replaces {}", flag, join(keys)));
  if (!skipped.empty()) note(join(skipped) + ": nothing is evaluated unless you also give --validation_file");
  if (!harmless_.empty()) note("these keys cannot change the result, and have no effect: " + join(harmless_));
  if (!unused_.empty()) note(fmt::format("strain {} does not use {}", subcommand_.name, join(unused_)));
}

void RecipeFile::locate_mistakes() const {
  for (const auto& [flag, line] : lines_)
    arguments_.mistakes.add_remark(flag, fmt::format("{} comes from {}, line {}.", flag, name_, line));
}

bool RecipeFile::is_replaced(const YamlNode& entry) {
  const std::string name = flag_name(entry);
  if (typed_.contains(name)) return name != "config";
  const auto* const winner = std::ranges::find_if(kReplacements, [&](const Replacement& each) {
    const auto typed = typed_.find(each.flag);
    if (typed == typed_.end() || !has_word(each.keys, name)) return false;
    if (each.when == Replacement::kIfChanged) return changes(each.flag);
    if (each.when == Replacement::kInEvaluate) return subcommand_.command == kEvaluate;
    return each.when == Replacement::kAlways ||
           to_boolean(typed->second) == (each.when == Replacement::kIfTrue);
  });
  if (winner == kReplacements.end()) return false;
  if (!entry.is_null()) replaced_[winner->flag].push_back(entry.key);
  return true;
}

void RecipeFile::apply_key(const YamlNode& entry) {
  const Command command = subcommand_.command;
  const std::string flag = "--" + entry.key;
  if (entry.key == "config") throw Error("one recipe cannot name another. Copy that one's keys here.");
  // In a recipe, max_length is the length of the examples, which says nothing about how much to generate.
  const bool is_for_training = command == kGenerate && entry.key == "max_length";
  if (const Option* option = row_named(options(), entry.key, command);
      option != nullptr && !is_for_training) {
    if (!entry.is_null()) {
      apply_values(*option, entry);
    } else if (entry.key == "max_length") {
      arguments_.has_no_length_limit = true;
    } else if (entry.key == "max_grad_norm") {
      arguments_.train.engine.max_grad_norm = 0;
    }
    return;
  }
  const ForeignOption* foreign = row_named(foreign_options(), entry.key, kTrain);
  if (foreign == nullptr && row_named(options(), entry.key, ~0U) == nullptr)
    throw Error("{}", describe_unknown_flag(flag, subcommand_));
  if (entry.text.empty() && entry.children.empty()) return;
  if (foreign == nullptr || (command & kTrain) == 0) return unused_.push_back(entry.key);
  if (*foreign->harmless == '\0') throw Error("{}", foreign->refusal(flag));
  std::vector<std::string> own_notes;
  foreign->check({flag, entry.is_scalar() ? entry.text : entry.json()}, own_notes);
  harmless_.push_back(entry.key);
}

void RecipeFile::apply_values(const Option& option, const YamlNode& entry) {
  const std::string flag = "--" + flag_name(entry);
  lines_[flag] = entry.line;
  if (!entry.is_list()) return option.apply(arguments_, {flag, value_text(option, entry)});
  if (entry.children.size() > 1 && !std::string_view(option.value).ends_with("...") && flag != "--prompt")
    throw Error("{} is a list of {} values. Give it one.", entry.key, entry.children.size());
  for (const YamlNode& value : entry.children) option.apply(arguments_, {flag, value_text(option, value)});
}

void RecipeFile::apply_mixture(const std::vector<const YamlNode*>& entries) {
  if (entries.empty()) return;
  if (subcommand_.command == kGenerate) {
    for (const YamlNode* entry : entries) unused_.push_back(entry->key);
    return;
  }
  DataFlags& data = arguments_.train.data;
  arguments_.mistakes.collect([&] { data.mixture = read_mixture(entries, name_); });
  if (data.mixture.parts.empty()) return;
  if (!data.train_files.empty()) {
    at(*entries.front(), [&] {
      throw Error("{} and train_file both give the records. Drop one of them.", entries.front()->key);
    });
  }
  if (!data.dataset_name.empty()) note("dataset_name has no effect, because there is a mixture");
  data.dataset_name.clear();
}

// Returns the documented name of the key's flag, of which the key may be an alias.
std::string RecipeFile::flag_name(const YamlNode& entry) const {
  const Option* option = row_named(options(), entry.key, subcommand_.command);
  return option != nullptr ? split(option->names).front() : entry.key;
}

bool RecipeFile::changes(const std::string& flag) const {
  const YamlNode* own = root_.find(flag);
  return own != nullptr && own->text != typed_.at(flag);
}

void RecipeFile::at(const YamlNode& entry, const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    arguments_.mistakes.add(fmt::format("{}, line {}: {}", name_, entry.line, error.what()));
  }
}

void RecipeFile::note(const std::string& text) const {
  arguments_.train.notes.push_back(name_ + ": " + text);
}

}  // namespace strain::config
