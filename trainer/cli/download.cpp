#include "runtime/error.h"
#include "trainer/cli/commands.h"
#include "trainer/pretrained/locate.h"
#include "trainer/report/console.h"
#include "trainer/run/mixing.h"

namespace strain {
namespace {

template <class Paths>
void show_files(const Console& console, const char* role, const Paths& files) {
  for (const auto& file : files) console.say("{:11}{}", role, std::string(file));
}

}  // namespace

void download(Job& job, const DownloadFlags& flags) {
  const ModelFlags& model = flags.model;
  const DataFlags& data = flags.data;
  if ((model.model_name_or_path + model.config_name + model.tokenizer_name + data.dataset_name).empty() &&
      data.train_files.empty() && data.validation_files.empty() && data.mixture.parts.empty()) {
    throw Error(
        "there is nothing to download. Give --model_name_or_path, --tokenizer_name or --dataset_name.");
  }
  const Console console(job);
  Commits commits;
  const ModelPaths paths = locate_model(job, model, commits);
  if (paths.adapter) show_files(console, "adapter", std::array{*paths.adapter});
  if (paths.weights) show_files(console, "model", std::array{*paths.weights});
  if (!model.config_name.empty()) show_files(console, "config", std::array{paths.config});
  if (!model.tokenizer_name.empty()) show_files(console, "tokenizer", std::array{paths.tokenizer});
  if (!data.dataset_name.empty()) {
    // A run that evaluates takes the split "test" if there is no validation split.
    const DatasetSplits wanted{.train_name = data.dataset_train_split,
                               .validation_name = data.dataset_test_split,
                               .accepts_test = true};
    const DatasetFiles files = locate_dataset(job, data, wanted, commits);
    show_files(console, "train", files.train);
    show_files(console, "validation", files.validation);
  }
  for (const Selection& part : locate_mixture(job, data, commits)) show_files(console, "mixture", part.files);
  show_files(console, "train", locate_data_files(job, data.train_files, commits));
  show_files(console, "validation", locate_data_files(job, data.validation_files, commits));
}

}  // namespace strain
