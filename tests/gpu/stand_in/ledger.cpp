#include "tests/gpu/stand_in/ledger.h"

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>

#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

struct Ledger {
  std::mutex mutex;
  Totals totals;
};

Ledger& ledger() { return the<Ledger>(); }

[[gnu::destructor]] void write_totals() {
  const char* file = std::getenv("DRY_CUDA_TOTALS");
  if (file != nullptr && !totals().empty()) std::ofstream(file, std::ios::app) << json_line(totals());
}

}  // namespace

void count(std::string_view total, size_t amount) {
  const std::scoped_lock lock(ledger().mutex);
  auto known = ledger().totals.find(total);
  if (known == ledger().totals.end()) known = ledger().totals.emplace(total, 0).first;
  known->second += amount;
}

Totals totals() {
  const std::scoped_lock lock(ledger().mutex);
  return ledger().totals;
}

std::string json_line(const Totals& totals) {
  std::string line;
  for (const auto& [name, total] : totals)
    line += (line.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(total);
  return "{" + line + "}\n";
}

}  // namespace stand_in
