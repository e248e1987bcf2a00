#include "tests/unit/config/command.h"

#include "runtime/error.h"
#include "tests/support/files.h"
#include "trainer/config/words.h"
#include "trainer/tasks/tasks.h"

namespace strain::test {

Flags parse(const std::string& words) {
  const std::vector<std::string> arguments = config::split(words);
  std::vector<const char*> argv{"strain"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  return parse_flags(static_cast<int>(argv.size()), argv.data(), rules_of_all_tasks());
}

TrainFlags train(const std::string& flags) {
  return std::get<TrainFlags>(
      parse("train --task summarization --model_name_or_path m --train_file f --output_dir o " + flags));
}

Settings configured(const std::string& configuration, const std::string& flags, int ranks) {
  const ScratchDir folder;
  EngineFlags engine = flags.empty() ? EngineFlags{} : train(flags).engine;
  engine.deepspeed = folder.write("ds.json", configuration);
  return resolve_settings(engine, ranks);
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string lines(const std::vector<std::string>& notes) { return config::join(notes, "\n"); }

}  // namespace strain::test
