#pragma once

#include <map>
#include <string>

#include "tests/support/files.h"

namespace strain::test {

// The folder from which stand_in_nvml.cpp reads its answers.
class StandInNvml : public ScratchDir {
 public:
  static std::filesystem::path library() { return build_dir() / "tests/lib/nvml/libnvidia-ml.so.1"; }

  void set(const std::string& gpu, int busy_percent, int64_t used_gibibytes, int64_t joules) const {
    write(gpu + "/busy", std::to_string(busy_percent));
    write(gpu + "/used", std::to_string(used_gibibytes << 30));
    write(gpu + "/millijoules", std::to_string(joules * 1000));
  }

  // Returns the variables with which a program finds the library and its answers.
  std::map<std::string, std::string> environment() const {
    return {{"LD_LIBRARY_PATH", library().parent_path()}, {"STAND_IN_NVML", path()}};
  }
};

}  // namespace strain::test
