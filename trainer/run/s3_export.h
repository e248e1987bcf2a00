#pragma once

#include "trainer/config/flags.h"
#include "trainer/remote/s3/upload.h"
#include "trainer/run/output_folder.h"

namespace strain {

// A run's claim on the prefix of --export_to, and its upload there. The holder of the output folder has it.
class S3Export {
 public:
  // Throws if the upload would harm what is at the prefix. `companions` are the model's files beside its
  // weights.
  S3Export(const TrainFlags& flags, const OutputFolder& folder, const Companions& companions,
           const Console& console);

  // A run that has ended with nothing to resume from gives the claim up.
  ~S3Export();
  S3Export(const S3Export&) = delete;
  S3Export& operator=(const S3Export&) = delete;

  void upload();

 private:
  Destination destination_;
  Say say_;
  bool has_begun_upload_ = false;
};

}  // namespace strain
