#include "trainer/run/folder/s3_export.h"

#include "trainer/run/folder/folder_files.h"

namespace strain {

S3Export::S3Export(const TrainFlags& flags, const OutputFolder& folder, const ModelAssets& model_assets,
                   const Console& console)
    : destination_{.url = flags.checkpoints.export_to,
                   .run_id = folder.run_id(),
                   .overwrite = flags.checkpoints.overwrite_output_dir,
                   .inputs = {flags.model.model_name_or_path, flags.model.config_name,
                              flags.model.tokenizer_name, flags.data.dataset_name},
                   .folder = flags.output_dir,
                   .files = {final_weights_name(model_assets)}},
      notify_([console](std::string_view line) { console.note(line); }) {
  for (const auto* names : {&flags.data.train_files, &flags.data.validation_files})
    destination_.inputs.insert(destination_.inputs.end(), names->begin(), names->end());
  for (const MixturePart& part : flags.data.mixture.parts) {
    destination_.inputs.push_back(part.dataset_name);
    destination_.inputs.insert(destination_.inputs.end(), part.files.begin(), part.files.end());
  }
  for (const auto& [name, bytes] : model_assets) destination_.files.push_back(name);
  claim_destination(destination_, notify_);
}

S3Export::~S3Export() {
  try {
    if (!has_begun_upload_ && checkpoint_steps(destination_.folder).empty())
      release_destination(destination_);
  } catch (const std::exception&) {
    // The folder is gone. The next run from a folder of the same name takes over the prefix.
  }
}

void S3Export::upload() {
  has_begun_upload_ = true;
  upload_model(destination_.folder, destination_.files, destination_, notify_);
}

}  // namespace strain
