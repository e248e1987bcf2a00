#pragma once

#include "runtime/job.h"

namespace strain {

// Runs work that other ranks wait on. A failure ends the job on the spot, because destructors on the way out
// would wait for collectives that will never finish.
template <class Work>
auto abort_on_failure(Job& job, const Work& work) {
  try {
    return work();
  } catch (const JobFailed&) {
    throw;
  } catch (const std::exception& error) {
    job.abort(error.what());
    throw;  // This is never reached, but GCC does not trust a virtual function's [[noreturn]].
  }
}

}  // namespace strain
