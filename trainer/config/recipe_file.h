// Reads --config, a YAML file whose keys are flags. TRL calls such a file a recipe.
#pragma once

#include <map>
#include <string>

#include "trainer/config/subcommands.h"
#include "trainer/config/yaml.h"

namespace strain::config {

// The flags of a command line, by their documented names without dashes, each with its last value.
using TypedFlags = std::map<std::string, std::string>;

class RecipeFile {
 public:
  // Reads `arguments.train.recipe_file`, and throws unless it holds a YAML mapping. The arguments must
  // outlive this object, and already hold the command line's flags.
  RecipeFile(const Subcommand& subcommand, TypedFlags typed, Arguments& arguments);

  // Sets the environment variables under the key "env".
  void set_environment() const;

  // Applies each key that the command line leaves open. It adds what is wrong to `arguments.mistakes`.
  void apply();

  // Adds the file and the line to each mistake that mentions a flag which this file has set.
  void locate_mistakes() const;

 private:
  bool is_replaced(const YamlNode& entry);
  void apply_key(const YamlNode& entry);
  void apply_values(const Option& option, const YamlNode& entry);
  void apply_mixture(const std::vector<const YamlNode*>& entries);
  std::string flag_name(const YamlNode& entry) const;
  bool changes(const std::string& flag) const;
  void at(const YamlNode& entry, const std::function<void()>& work) const;
  void note(const std::string& text) const;

  const Subcommand& subcommand_;
  TypedFlags typed_;
  Arguments& arguments_;
  std::string name_;
  YamlNode root_;
  std::map<std::string, int> lines_;                          // of the flags that the file has set
  std::map<std::string, std::vector<std::string>> replaced_;  // the keys that each typed flag replaces
  std::vector<std::string> harmless_, unused_;
};

}  // namespace strain::config
