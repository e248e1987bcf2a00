#pragma once

#include <sys/resource.h>

namespace strain::spank {

// Lifts the usual limit of 1024 open files while it exists, since a large step needs a socket for each node
// or task. The limit must be the user's own again when srun starts, because the tasks inherit it.
class RaisedFileLimit {
 public:
  RaisedFileLimit() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit raised{before_.rlim_max, before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
  }
  ~RaisedFileLimit() { setrlimit(RLIMIT_NOFILE, &before_); }
  RaisedFileLimit(const RaisedFileLimit&) = delete;
  RaisedFileLimit& operator=(const RaisedFileLimit&) = delete;

 private:
  rlimit before_{};
};

}  // namespace strain::spank
