#pragma once

#include "trainer/config/flags.h"
#include "trainer/remote/s3/upload.h"
#include "trainer/run/folder/output_folder.h"

namespace strain {

// Reserves the S3 prefix of --export_to for a run, and uploads the final model there. Only the rank that
// holds the output folder's lock has one.
class S3Export {
 public:
  // Throws if the upload would harm what is already at the prefix.
  S3Export(const TrainFlags& flags, const OutputFolder& folder, const ModelAssets& model_assets,
           const Console& console);

  // Releases the prefix if the run has ended with no upload and no checkpoint to resume from.
  ~S3Export();
  S3Export(const S3Export&) = delete;
  S3Export& operator=(const S3Export&) = delete;

  void upload();

 private:
  Destination destination_;
  Notify notify_;
  bool has_begun_upload_ = false;
};

}  // namespace strain
