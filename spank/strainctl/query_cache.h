#pragma once

#include <functional>
#include <map>
#include <string>

#include "posix/descriptor.h"
#include "spank/base/text.h"

namespace strain::spank {

// Caches the output of Slurm's commands, so that each runs once for all of a step's tasks on a node. The
// first task to start binds a socket, and sends its results to the other tasks through it. A task that
// receives nothing runs the commands itself.
class QueryCache {
 public:
  // `name` must identify the step and the node. Every task but the first waits here for the first task's
  // results.
  explicit QueryCache(const std::string& name);

  // Returns the result of ask_slurm(), from the cache if it is there.
  const std::string& ask(const Words& command);

  // Returns the cached value called `name`, and calls `compute` if there is none.
  const std::string& share(const std::string& name, const std::function<std::string()>& compute);

  // Returns a descriptor that is readable when another task is waiting for serve(). It is -1 in all tasks but
  // the first.
  int descriptor() const { return listener_.get(); }
  void serve() const;

 private:
  Descriptor listener_;
  std::map<std::string, std::string> results_;
};

}  // namespace strain::spank
