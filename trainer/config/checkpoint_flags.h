#pragma once

namespace strain {

struct CheckpointFlags {
  bool overwrite_output_dir = false;
};

}  // namespace strain
