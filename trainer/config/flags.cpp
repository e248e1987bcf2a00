#include "trainer/config/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <map>

#include "runtime/error.h"
#include "trainer/config/arguments.h"
#include "trainer/config/foreign_options.h"
#include "trainer/config/recipe_file.h"
#include "trainer/config/subcommands.h"
#include "trainer/config/unknown_flag.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace config {
namespace {

// Formats --help, which shows each flag under its first name only.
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
  // `plan` and `preview` take the flags of `train`, but neither needs --output_dir, and `plan` needs no task.
  std::string make_option_desc(const CLI::Option* option) const override {
    const std::string& text = option->get_description();
    const bool is_optional = subcommand_.command == kPlan ||
                             (subcommand_.command == kPreview && option->get_name() == "--output_dir");
    return is_optional ? text.substr(0, text.find(" (required)")) : text;
  }

 private:
  const Subcommand& subcommand_;
};

// Returns "--a_b", "--a-b" and "--c" for the names "a_b c".
std::vector<std::string> spellings(std::string_view names) {
  std::vector<std::string> all;
  for (std::string name : split(names)) {
    all.push_back("--" + name);
    std::ranges::replace(name, '_', '-');
    if (all.back() != "--" + name) all.push_back("--" + name);
  }
  return all;
}

// CLI11 reads "[PAD]" as a list that holds "PAD", and "{}" as an empty list. To prevent that, such a word
// passes through CLI11 with a NUL at its end, which no real argument can contain.
std::string protect_brackets(std::string word) {
  if (word.ends_with(']') || word.ends_with('}')) word += '\0';
  return word;
}

std::string unprotect_brackets(const std::string& word) { return word.substr(0, word.find('\0')); }

// A flag is one or two dashes and then a letter. So "-1" and "--" are not flags.
bool looks_like_flag(const std::string& word) {
  const size_t start = word.find_first_not_of('-');
  return (start == 1 || start == 2) && std::isalpha(static_cast<unsigned char>(word[start])) != 0;
}

std::string flag_of(const std::string& word) { return word.substr(0, word.find('=')); }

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
    app_.footer(fmt::format(
        "Defaults are in brackets. You can write - for _ in a flag's name. A flag that shows no value also\n"
        "accepts true or false. See strain(1) for details.\n\nExamples:\n{}",
        subcommand.examples));
    for (const Option& option : options()) {
      if ((option.commands & subcommand.command) != 0) add_option(option);
    }
    for (const ForeignOption& option : foreign_options()) {
      if ((option.commands & subcommand.command) != 0) add_foreign_option(option);
    }
  }

  Flags parse(const std::vector<std::string>& words) {
    std::vector<std::string> parsable = screen(words);
    std::ranges::reverse(parsable);  // CLI11 takes its words in reverse order.
    try {
      app_.parse(parsable);
    } catch (const CLI::CallForHelp&) {
      return Printout{app_.help()};
    } catch (const CLI::ParseError& error) {
      throw Error("{}. See {} --help.", error.what(), app_.get_name());
    }
    for (const std::string& word : app_.remaining()) arguments_.operands.push_back(unprotect_brackets(word));
    const std::optional<RecipeFile> recipe = apply_recipe();
    Flags flags = finish(subcommand_.command, arguments_);
    if (recipe) recipe->locate_mistakes();
    arguments_.mistakes.throw_if_any();
    return flags;
  }

 private:
  struct KnownFlag {
    std::string name;  // the documented one, with its dashes
    bool needs_value = false;
    const ForeignOption* refused = nullptr;  // set if no value is accepted
  };

  // After a mistake in the recipe, the flags that seem to be missing may well be in it. So it is thrown at
  // once.
  std::optional<RecipeFile> apply_recipe() {
    std::optional<RecipeFile> recipe;
    if (!typed_.contains("config")) return recipe;
    if (!arguments_.train.recipe_file.empty()) {
      arguments_.mistakes.collect([&] {
        recipe.emplace(subcommand_, typed_, arguments_).set_environment();
        recipe->apply();
      });
    }
    arguments_.mistakes.throw_if_any();
    return recipe;
  }

  void add_option(const Option& option) {
    CLI::Option* added = add(option.names, !option.is_boolean(),
                             [this, &option](const Given& given) { option.apply(arguments_, given); });
    added->description(help_text(option, arguments_.tasks))->type_name(option.value)->group(option.group);
    if (std::string_view(option.value).ends_with("...")) added->expected(1, -1)->allow_extra_args();
  }

  void add_foreign_option(const ForeignOption& option) {
    for (const std::string& name : split(option.names)) {
      if (*option.harmless == '\0') {
        for (const std::string& spelling : spellings(name)) known_[spelling] = {"--" + name, false, &option};
      } else {
        add(name, /*needs_value=*/false, [this, &option](const Given& given) {
          option.check(given, arguments_.train.notes);
        })->group("");
      }
    }
  }

  // A repeated flag is applied each time, so its last value wins.
  CLI::Option* add(std::string_view names, bool needs_value, const std::function<void(const Given&)>& apply) {
    const std::vector<std::string> all = spellings(names);
    const std::string& name = all.front();
    for (const std::string& spelling : all) known_[spelling] = {name, needs_value};
    const auto apply_each = [this, name, apply](const CLI::results_t& words) {
      for (const std::string& word : words) {
        typed_[name.substr(2)] = unprotect_brackets(word);
        arguments_.mistakes.collect([&] { apply({name, unprotect_brackets(word)}); });
      }
      return true;
    };
    CLI::Option* option = app_.add_option(join(all, ","), apply_each);
    if (!needs_value) option->expected(0, 1)->default_str("true");
    return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  // Records the flags that are unknown, refused or without their value, and returns the other words for
  // CLI11. It would stop at the first such flag, or take the words after it for further mistakes.
  std::vector<std::string> screen(const std::vector<std::string>& words) {
    std::vector<std::string> kept;
    for (size_t index = 0; index < words.size(); ++index) {
      const std::string& word = words[index];
      const std::string flag = flag_of(word);
      const auto known = known_.find(flag);
      if (!looks_like_flag(word) || word == "--help" || word == "-h") {
        kept.push_back(protect_brackets(word));
        continue;
      }
      if (known == known_.end() || known->second.refused != nullptr) {
        arguments_.mistakes.add(known == known_.end() ? describe_unknown_flag(flag, subcommand_)
                                                      : known->second.refused->refusal(known->second.name));
        while (index + 1 < words.size() && !looks_like_flag(words[index + 1])) ++index;
      } else if (word == flag + '=') {
        kept.insert(kept.end(), {flag, ""});  // CLI11 would take the next word for the value.
      } else if (word != flag || !known->second.needs_value) {
        kept.push_back(protect_brackets(word));
      } else if (index + 1 == words.size()) {
        arguments_.mistakes.add(
            fmt::format("{} needs a value. See {} --help.", known->second.name, app_.get_name()));
      } else if (const std::string next = flag_of(words[index + 1]);
                 known_.contains(next) || next == "--help") {
        arguments_.mistakes.add(fmt::format("{} needs a value, but {} follows it. Is a shell variable unset?",
                                            known->second.name, next));
      } else {
        kept.insert(kept.end(), {flag, protect_brackets(words[++index])});
      }
    }
    return kept;
  }

  const Subcommand& subcommand_;
  CLI::App app_;
  Arguments arguments_;
  std::map<std::string, KnownFlag> known_;  // by every spelling
  TypedFlags typed_;
};

}  // namespace
}  // namespace config

Flags parse_flags(int argc, const char* const* argv, TaskList tasks) {
  if (argc < 2) throw Error("no command given. Start with one, such as train; see strain --help.");
  const std::string first = argv[1];
  if (first == "--version") return Printout{"strain " STRAIN_VERSION "\n"};
  if (first == "help" && argc > 2)
    return config::FlagParser(config::find_subcommand(argv[2]), tasks).parse({"--help"});
  if (first == "--help" || first == "-h" || first == "help") return Printout{config::overview()};
  return config::FlagParser(config::find_subcommand(first), tasks).parse({argv + 2, argv + argc});
}

}  // namespace strain
