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
// see the same GPUs take them in order. One that finds none has an earlier task move to another.
class GpuMatching {
 public:
  // For each task, the GPUs that it sees. A GPU has one name in all the lists.
  using Views = std::vector<std::vector<std::string>>;

  // For each task, the index of its GPU in its own list, or nothing if earlier tasks need all that it sees.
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
