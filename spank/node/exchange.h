// An all-gather among the tasks that one step has on one node.
#pragma once

#include <optional>
#include <string>

#include "spank/base/text.h"

namespace strain::spank {

// Every task calls this with the same `name` and one line of text, and gets all the lines in the order of
// local ranks. Returns nothing if some task has not called it within about `seconds`.
std::optional<Words> exchange_on_node(const std::string& name, int local_rank, int tasks,
                                      const std::string& line, int seconds);

}  // namespace strain::spank
