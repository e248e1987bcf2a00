#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>

#include "tests/gpu/dry_cuda/dry_cuda.h"

namespace dry {
namespace {

struct Ledger {
  std::mutex mutex;
  std::map<std::string, size_t, std::less<>> totals;
};

// Never destroyed: other libraries call in from their own static destructors.
Ledger& ledger() {
  static auto* one = new Ledger;
  return *one;
}

[[gnu::destructor]] void write_totals() {
  const char* file = std::getenv("DRY_CUDA_TOTALS");
  const std::scoped_lock lock(ledger().mutex);
  if (file == nullptr || ledger().totals.empty()) return;
  std::string line;
  for (const auto& [name, total] : ledger().totals) {
    line += (line.empty() ? "{\"" : ", \"") + name + "\": " + std::to_string(total);
  }
  std::ofstream(file, std::ios::app) << line + "}\n";
}

}  // namespace

void count(std::string_view total, size_t amount) {
  const std::scoped_lock lock(ledger().mutex);
  ledger().totals[std::string(total)] += amount;
}

}  // namespace dry
