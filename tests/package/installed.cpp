#include "tests/package/installed.h"

#include <stdexcept>

namespace strain::test {

namespace fs = std::filesystem;

fs::path torch_folder() { return STRAIN_TORCH_FOLDER; }

Prefix::Prefix(const std::string& component) {
  run_ok({"cmake", "--install", build_dir(), "--component", component, "--prefix", path()});
}

std::string find_file(const fs::path& folder, const std::string& name) {
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename() == name) return entry.path();
  }
  throw std::runtime_error("there is no " + name + " in " + folder.string());
}

std::string move_torch_to(const fs::path& environment) {
  const fs::path packages = environment / "lib/python3.99/site-packages";
  fs::create_directories(packages);
  return "mount --bind -o ro '" + torch_folder().parent_path().string() + "' '" + packages.string() +
         "' && mount -t tmpfs none '" + torch_folder().string() + "'";
}

}  // namespace strain::test
