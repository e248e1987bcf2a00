#pragma once

#include <cstring>
#include <type_traits>
#include <vector>

#include "runtime/job.h"

namespace strain {

// Job::exchange for a plain struct: every rank's value, in rank order.
template <class Value>
requires std::is_trivially_copyable_v<Value> std::vector<Value> gather_values(Job& job, const Value& mine) {
  std::vector<Value> all;
  for (const std::string& bytes : job.exchange({reinterpret_cast<const char*>(&mine), sizeof mine}))
    std::memcpy(&all.emplace_back(), bytes.data(), sizeof mine);
  return all;
}

}  // namespace strain
