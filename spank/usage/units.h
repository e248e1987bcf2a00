// Writes quantities for people to read.
#pragma once

#include <string>

namespace strain::spank::usage {

std::string bytes_text(double bytes);       // "512 B", "1.5 GiB"
std::string energy_text(double joules);     // "3.2 Wh", "1.4 kWh"
std::string duration_text(double seconds);  // "4.2 s", "12 min 5 s", "3 h 20 min"
std::string percent_text(double percent);   // "93%"

}  // namespace strain::spank::usage
