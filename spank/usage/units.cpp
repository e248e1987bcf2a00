#include "spank/usage/units.h"

#include <cmath>
#include <vector>

#include "spank/usage/figures.h"

namespace strain::spank::usage {
namespace {

std::string in_largest_unit(double amount, double factor, const std::vector<const char*>& units) {
  size_t unit = 0;
  for (; amount >= factor && unit + 1 < units.size(); ++unit) amount /= factor;
  return decimal(amount, amount < 99.95 ? 1 : 0) + " " + units[unit];
}

}  // namespace

std::string bytes_text(double bytes) {
  if (bytes < 1024) return decimal(bytes, 0) + " B";
  return in_largest_unit(bytes / 1024, 1024, {"KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string energy_text(double joules) { return in_largest_unit(joules / 3600, 1000, {"Wh", "kWh", "MWh"}); }

std::string duration_text(double seconds) {
  if (seconds < 60) return decimal(seconds, 1) + " s";
  const bool hours = seconds >= 3600;
  const double count = std::floor(hours ? seconds / 60 : seconds);
  return decimal(std::floor(count / 60), 0) + (hours ? " h " : " min ") + decimal(std::fmod(count, 60), 0) +
         (hours ? " min" : " s");
}

std::string percent_text(double percent) { return decimal(percent, 0) + "%"; }

}  // namespace strain::spank::usage
