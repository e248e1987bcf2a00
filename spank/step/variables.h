// Sets the environment variables that PyTorch, DeepSpeed, Accelerate, Lightning and the trainer read.
#pragma once

#include "spank/step/task.h"

namespace strain::spank {

struct TaskResources {
  int local_size = 1;
  int device = 0;
  std::string gpu_address;  // empty without an identified GPU
  bool has_gpu = false;
  int threads = 1;
  const Interface* interface = nullptr;  // the interface on the chosen network, if there is one
};

void export_variables(Environment& environment, const Step& step, const Node& node,
                      const TaskResources& task);

}  // namespace strain::spank
