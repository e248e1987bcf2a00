// Turns a checkpoint, strain's or DeepSpeed's, into a Hugging Face folder on a disk or in S3. An adapter is
// merged into its base model.
#pragma once

#include <string>

#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

// Returns a summary for the user, such as "290 tensors, 269.0 MB in bf16".
std::string export_checkpoint(Job& job, const ExportFlags& flags);

}  // namespace strain
