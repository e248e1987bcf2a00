#pragma once

#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

// If --chat_template_path names a model, this changes the flags so that they give that model's chat template,
// its added tokens and its EOS token, as TRL's clone_chat_template does. Every rank must call it.
Flags with_borrowed_template(Job& job, Flags flags);

}  // namespace strain
