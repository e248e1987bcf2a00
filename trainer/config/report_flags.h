#pragma once

#include <string>

namespace strain {

struct ReportFlags {
  double logging_steps = 500;  // a fraction of all steps if below 1
  bool logging_first_step = false;
  bool disable_tqdm = false;
  bool tensorboard = false;
  bool csv = false;
  bool wandb = false;
  std::string run_name;
  std::string logging_dir;
  std::string project;
};

}  // namespace strain
