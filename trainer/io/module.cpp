#include "trainer/io/module.h"

#include "trainer/io/input_file.h"

namespace strain {

std::optional<std::filesystem::path> find_module(const char* file_name) {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {STRAIN_INSTALLED_MODULES, "../lib/strain"}) {
    std::filesystem::path module = (programs / folder / file_name).lexically_normal();
    if (is_present(module)) return module;
  }
  return std::nullopt;
}

}  // namespace strain
