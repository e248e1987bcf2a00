// Lists the guest's GPUs as the kernel shows them to this process. It uses none of the product's code.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace strain::test {

// Returns the PCI addresses of the GPUs that this process can really open, in bus order. gpus.sh gives
// /dev/nvidiaN the same device numbers as the files in /dev/dri.
inline std::vector<std::string> opened_gpus() {
  std::set<std::string> addresses;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/dri")) {
    if (!entry.path().filename().string().starts_with("renderD")) continue;
    const int file = open(entry.path().c_str(), O_RDWR);
    struct stat status {};
    if (fstat(file, &status) != 0) continue;
    close(file);
    const std::string number =
        std::to_string(major(status.st_rdev)) + ":" + std::to_string(minor(status.st_rdev));
    addresses.insert(std::filesystem::canonical("/sys/dev/char/" + number + "/device").filename());
  }
  return {addresses.begin(), addresses.end()};
}

// Returns the GPUs that CUDA would show, by device index. The variable selects among the GPUs that can be
// opened, and the list ends at its first invalid entry.
inline std::vector<std::string> visible_gpus() {
  std::vector<std::string> opened = opened_gpus(), visible;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) list = std::getenv("ROCR_VISIBLE_DEVICES");
  if (list == nullptr) return opened;
  std::istringstream entries(list);
  for (size_t index = 0; entries >> index && index < opened.size(); entries.ignore()) {
    visible.push_back(opened[index]);
  }
  return visible;
}

}  // namespace strain::test
