#include "trainer/config/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/config/arguments.h"
#include "trainer/config/words.h"

namespace strain {
namespace config {
namespace {

struct Subcommand {
  Command command;
  const char* name;
  const char* summary;
  const char* examples;
  const char* operands = "";  // as the usage line has them
};

constexpr std::array kSubcommands = std::to_array<Subcommand>({
    {kTrain, "train", "Train a model, on one rank or many",
     R"(  strain train --task summarization --model_name_or_path google-t5/t5-small \
      --train_file news.jsonl --source_prefix "summarize: " --output_dir out
  srun -N2 --ntasks-per-node=4 --mpi=pmix --deepspeed=ds.json strain train ...)"},
    {kPlan, "plan", "Print the memory that strain train would need, and what fits a GPU",
     "  strain plan --model_name_or_path google-t5/t5-3b --deepspeed ds.json --world_size 8 --gpu_memory "
     "40G"},
    {kPreview, "preview", "Show the tokens that strain train would learn, with no weights or GPU",
     "  strain preview --task sft --model_name_or_path Qwen/Qwen3-8B --train_file chats.jsonl"},
    {kEvaluate, "evaluate", "Print a model's loss, accuracy or ROUGE on a file",
     "  strain evaluate --task summarization --model_name_or_path out --validation_file held-out.jsonl"},
    {kGenerate, "generate", "Print a model's answer to each prompt",
     R"(  strain generate --model_name_or_path out --prompt "summarize: The council met on Monday ...")"},
    {kExport, "export", "Turn a checkpoint, strain's or DeepSpeed's, into a Hugging Face folder",
     "  strain export out/checkpoint-500 model --dtype bf16\n  strain export out "
     "s3://bucket/models/summarizer",
     " CHECKPOINT OUT"},
    {kDownload, "download", "Fetch a model or a data set ahead, for nodes that have no network",
     "  strain download --model_name_or_path google-t5/t5-base --dataset_name abisee/cnn_dailymail \\\n"
     "      --dataset_config_name 3.0.0"},
    {kTokenize, "tokenize", "Turn each line of input, a JSON string, into a JSON list of token ids",
     R"(  echo '"Hello, world"' | strain tokenize --tokenizer_name google-t5/t5-small)"},
    {kSelftest, "selftest", "Check the collectives, the kernels and training on these nodes",
     "  srun -N2 --ntasks-per-node=4 --gpus-per-node=4 --deepspeed strain selftest"},
});

std::string overview() {
  std::string text = "Multi-node training under Slurm\nUsage: strain COMMAND [FLAGS]\n\nCommands:\n";
  for (const Subcommand& each : kSubcommands) text += fmt::format("  {:10}{}\n", each.name, each.summary);
  return text + fmt::format(
                    "\nExamples:\n{}\n\nstrain COMMAND --help lists a command's flags; strain --version "
                    "prints the version.\n",
                    kSubcommands.front().examples);
}

const Subcommand& find_subcommand(const std::string& word) {
  std::vector<std::string> names;
  for (const Subcommand& each : kSubcommands) {
    if (word == each.name) return each;
    names.emplace_back(each.name);
  }
  const auto likely = likely_name(word, names);
  throw Error(
      "\"{}\" is not a command. {}", excerpt(word),
      likely ? fmt::format("Did you mean {}?", *likely) : fmt::format("Start with one of {}.", join(names)));
}

// Shows each flag under its first name alone.
class Help : public CLI::Formatter {
 public:
  explicit Help(const Subcommand& subcommand) : subcommand_(subcommand) {}

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return fmt::format("Usage: strain {}{} [FLAGS]\n", subcommand_.name, subcommand_.operands);
  }
  std::string make_option_name(const CLI::Option* option, bool /*positional*/) const override {
    return option->get_name();
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return ' ' + option->get_type_name();
  }
  // A plan and a preview take train's flags, but write nothing, and a plan needs only the model.
  std::string make_option_desc(const CLI::Option* option) const override {
    const std::string& text = option->get_description();
    const bool is_optional = subcommand_.command == kPlan ||
                             (subcommand_.command == kPreview && option->get_name() == "--output_dir");
    return is_optional ? text.substr(0, text.find(" (required)")) : text;
  }

 private:
  const Subcommand& subcommand_;
};

// "a_b c" as "--a_b,--a-b,--c".
std::string spellings(std::string_view names) {
  std::vector<std::string> all;
  for (std::string name : split(names)) {
    all.push_back("--" + name);
    std::ranges::replace(name, '_', '-');
    if (all.back() != "--" + name) all.push_back("--" + name);
  }
  return join(all, ",");
}

// CLI11 reads "[PAD]" as a list of one "PAD", and "{}" as an empty list. So such a word passes through it
// with a NUL at its end, which no argument can have.
std::string shielded(std::string word) {
  if (word.ends_with(']') || word.ends_with('}')) word += '\0';
  return word;
}

std::string unshielded(const std::string& word) { return word.substr(0, word.find('\0')); }

class FlagParser {
 public:
  FlagParser(const Subcommand& subcommand, TaskList tasks)
      : subcommand_(subcommand),
        app_(subcommand.summary, std::string("strain ") + subcommand.name),
        arguments_{.tasks = tasks} {
    app_.allow_extras();
    app_.formatter(std::make_shared<Help>(subcommand));
    app_.get_formatter()->column_width(36);
    app_.get_help_ptr()->group("");
    app_.footer(
        fmt::format("Defaults are in brackets. Flags may be spelled with - for _, and a boolean may take "
                    "true or false.\nSee strain(1).\n\nExamples:\n{}",
                    subcommand.examples));
    for (const Option& option : options()) {
      if ((option.commands & subcommand.command) == 0) continue;
      CLI::Option* added = add(option.names, *option.value == '\0',
                               [this, &option](const Given& given) { option.apply(arguments_, given); });
      added->description(option.help)->type_name(option.value)->group(option.group);
      if (std::string_view(option.value).ends_with("...")) added->expected(1, -1)->allow_extra_args();
    }
    for (const ForeignOption& option : foreign_options()) {
      if ((option.commands & subcommand.command) == 0) continue;
      for (const std::string& name : split(option.names)) {
        add(name, true, [this, &option](const Given& given) {
          accept(option, given, arguments_.train.notes);
        })->group("");
      }
    }
  }

  Flags parse(const std::vector<std::string>& words) {
    // CLI11 takes its words in reverse, and would fill the empty value of "--flag=" from the next word.
    std::vector<std::string> reversed;
    for (const std::string& word : words) {
      const bool empty_value = word.starts_with("--") && word.find('=') == word.size() - 1;
      reversed.push_back(empty_value ? word.substr(0, word.size() - 1) : shielded(word));
      if (empty_value) reversed.emplace_back();
    }
    std::ranges::reverse(reversed);
    try {
      app_.parse(reversed);
    } catch (const CLI::CallForHelp&) {
      return Printout{app_.help()};
    } catch (const CLI::ArgumentMismatch&) {
      throw Error("{} needs a value. See {} --help.", excerpt(words.back()), app_.get_name());
    } catch (const CLI::ParseError& error) {
      throw Error("{}. See {} --help.", error.what(), app_.get_name());
    }
    for (const std::string& word : app_.remaining()) {
      const std::string extra = unshielded(word);
      if (subcommand_.command != kExport || extra.starts_with('-')) reject_extra(extra);
      arguments_.operands.push_back(extra);
    }
    return finish(subcommand_.command, arguments_);
  }

 private:
  // A repeated flag is applied each time, so the last value stands.
  CLI::Option* add(std::string_view names, bool may_be_bare, const std::function<void(const Given&)>& apply) {
    const std::vector<std::string> all = split(names);
    const std::string& name = all.front();
    names_.push_back(name);
    other_names_.insert(other_names_.end(), all.begin() + 1, all.end());
    const auto apply_each = [this, name, apply](const CLI::results_t& texts) {
      for (const std::string& word : texts) {
        const std::string text = unshielded(word);
        if (text.starts_with("--") && app_.get_option_no_throw(text.substr(0, text.find('='))) != nullptr) {
          throw Error("--{} needs a value, but {} follows it. Is a shell variable unset?", name,
                      excerpt(text));
        }
        apply({"--" + name, text});
      }
      return true;
    };
    CLI::Option* option = app_.add_option(spellings(names), apply_each);
    if (may_be_bare) option->expected(0, 1)->default_str("true");
    return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  [[noreturn]] void reject_extra(const std::string& word) const {
    const size_t start = word.find_first_not_of('-');
    if (start == 0 || start == std::string::npos) {
      throw Error("\"{}\" belongs to no flag. Put quotes around a value that has spaces, and see {} --help.",
                  excerpt(word), app_.get_name());
    }
    const std::string flag = word.substr(0, word.find('='));
    std::string name = flag.substr(std::min(start, flag.size()));
    std::ranges::replace(name, '-', '_');
    const bool elsewhere = std::ranges::any_of(options(), [&](const Option& option) {
      return std::ranges::count(split(option.names), name) > 0 &&
             (option.commands & subcommand_.command) == 0;
    });
    if (elsewhere) throw Error("{} is not for {}. Remove it.", flag, app_.get_name());
    auto likely = name == "lr" ? "learning_rate" : likely_name(name, names_);
    if (!likely) likely = likely_name(name, other_names_);
    throw Error(
        "{} is not a flag of {}. {}", excerpt(flag), app_.get_name(),
        likely ? fmt::format("Did you mean --{}?", *likely) : fmt::format("See {} --help.", app_.get_name()));
  }

  const Subcommand& subcommand_;
  CLI::App app_;
  Arguments arguments_;
  std::vector<std::string> names_, other_names_;  // see Option::names
};

}  // namespace
}  // namespace config

Flags parse_flags(int argc, const char* const* argv, TaskList tasks) {
  if (argc < 2) throw Error("no command given. Start with one such as train; see strain --help.");
  const std::string first = argv[1];
  if (first == "--version") return Printout{"strain " STRAIN_VERSION "\n"};
  if (first == "help" && argc > 2)
    return config::FlagParser(config::find_subcommand(argv[2]), tasks).parse({"--help"});
  if (first == "--help" || first == "-h" || first == "help") return Printout{config::overview()};
  return config::FlagParser(config::find_subcommand(first), tasks).parse({argv + 2, argv + argc});
}

}  // namespace strain
