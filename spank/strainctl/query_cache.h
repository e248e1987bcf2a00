#pragma once

#include <functional>
#include <map>
#include <string>

#include "posix/descriptor.h"
#include "spank/base/text.h"

namespace strain::spank {

// What Slurm's commands say of a step, asked once for all its tasks on a node. The first task to come takes a
// socket's name, and hands its answers to the others there. A task that gets none asks for itself.
class QueryCache {
 public:
  // `name` tells the step and node from all others. Waits for the first task, unless this is it.
  explicit QueryCache(const std::string& name);

  // As ask_slurm.
  const std::string& ask(const Words& command);

  // Anything else that the first task works out for all. `name` tells it from the others.
  const std::string& share(const std::string& name, const std::function<std::string()>& compute);

  // Readable when a task waits to be served; -1 in all but the first.
  int descriptor() const { return listener_.get(); }
  void serve() const;

 private:
  Descriptor listener_;
  std::map<std::string, std::string> results_;
};

}  // namespace strain::spank
