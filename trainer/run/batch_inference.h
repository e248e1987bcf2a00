#pragma once

#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

// Gives each record of --input_file a completion, and writes --output_file. Each rank holds the whole model
// and takes a share of the prompts. If an earlier run has failed, its completions are used. Every rank must
// call it.
void complete_file(Job& job, const GenerateFlags& flags);

}  // namespace strain
