// Parses command lines for the tests. Each is given as one string, with spaces between its words.
#pragma once

#include <functional>
#include <string>

#include "trainer/config/resolve.h"

namespace strain::test {

Flags parse(const std::string& words);

// Parses `strain train` with its required flags, followed by `flags`.
TrainFlags train(const std::string& flags);

// Returns the settings of a run whose ds.json holds `configuration`. If `flags` is empty, no command line is
// parsed.
Settings configured(const std::string& configuration, const std::string& flags = "", int ranks = 1);

// Returns the message of the Error that `action` throws, or an empty string if it throws none.
std::string error_of(const std::function<void()>& action);

std::string lines(const std::vector<std::string>& notes);

}  // namespace strain::test
