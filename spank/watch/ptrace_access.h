// Keeps a task's stacks readable where Yama's ptrace_scope is 1, as on Ubuntu.
#pragma once

#include "spank/base/environment.h"

namespace strain::spank::watch {

// With that setting, only a process's ancestors may read its memory, unless it allows others to. This call
// allows the user's other processes to, which is the rule on a host without Yama. Call it in the task, just
// before exec. With any other setting it does nothing.
//
// A child does not inherit the permission. So this also puts a `sitecustomize` module on PYTHONPATH, with
// which every Python process below the task, such as a rank of torchrun, gives the permission again.
void allow_sampling(Environment& environment);

}  // namespace strain::spank::watch
