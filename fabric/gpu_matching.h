// Gives each task a GPU of its own among those that it sees. The plugin and the trainer both choose this way,
// so a rank gets the same GPU under every launcher.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace strain {

// A bipartite matching of tasks to GPUs. Each task takes the first free GPU that it sees, so tasks that all
// see the same GPUs take them in order. If a task finds no free GPU, an earlier task is moved to another one.
class GpuMatching {
 public:
  // Lists the GPUs that each task sees. A GPU must have the same name in every list.
  using Views = std::vector<std::vector<std::string>>;

  // Returns, for each task, the index of its GPU in its own list. The entry is empty if earlier tasks need
  // every GPU that the task sees.
  static std::vector<std::optional<int>> of(const Views& views) {
    GpuMatching matching(views);
    for (int task = 0; task < std::ssize(views); ++task) {
      std::set<std::string> tried;
      matching.find_device(task, tried);
    }
    return matching.devices_;
  }

 private:
  explicit GpuMatching(const Views& views) : views_(views), devices_(views.size()) {}

  bool find_device(int task, std::set<std::string>& tried) {
    const auto& view = views_[task];
    auto gpu = std::ranges::find_if(view, [&](const auto& one) { return !owners_.contains(one); });
    if (gpu == view.end()) {
      gpu = std::ranges::find_if(view, [&](const auto& one) {
        return tried.insert(one).second && find_device(owners_[one], tried);
      });
    }
    if (gpu == view.end()) return false;
    owners_[*gpu] = task;
    devices_[task] = static_cast<int>(gpu - view.begin());
    return true;
  }

  const Views& views_;
  std::vector<std::optional<int>> devices_;
  std::map<std::string, int> owners_;
};

}  // namespace strain
