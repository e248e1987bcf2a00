#pragma once

#include "trainer/run/prepare.h"
#include "trainer/tasks/reference.h"

namespace strain {

// The file in the output folder that keeps a run's Reference for its later jobs. Only the first rank reads
// and writes it, but every rank must make the same calls.
class ReferenceFile {
 public:
  // `run` must outlive it.
  explicit ReferenceFile(const PreparedRun& run);

  // The result is empty if there is no intact file for this run's starting model.
  Reference load() const;

  void save(const Reference& reference) const;

 private:
  std::string read_if_usable(const std::filesystem::path& folder) const;

  const PreparedRun& run_;
  std::string origin_;
};

}  // namespace strain
