#pragma once

#include <functional>
#include <memory>

#include "runtime/job.h"

namespace strain::test {

// Runs `body` as one rank, and handles failures as the trainer's main() does.
inline int rank_main(const Timeouts& timeouts, const std::function<void(Job&)>& body) {
  std::unique_ptr<Job> job;
  try {
    job = join_job(timeouts);
    body(*job);
    return 0;
  } catch (const JobFailed&) {
    return 1;
  } catch (const std::exception& failure) {
    job->abort(failure.what());
    return 1;
  }
}

}  // namespace strain::test
