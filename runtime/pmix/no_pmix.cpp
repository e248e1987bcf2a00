#include "runtime/error.h"
#include "runtime/pmix/pmix_job.h"

namespace strain {

bool built_with_pmix() { return false; }

std::unique_ptr<Job> join_through_pmix(const Timeouts&) {
  throw Error("this strain was built without PMIx.");
}

}  // namespace strain
