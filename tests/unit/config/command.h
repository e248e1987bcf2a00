// Command lines for the tests, each given as one string of words.
#pragma once

#include <string>

#include "trainer/config/resolve.h"

namespace strain::test {

Flags parse(const std::string& words);

// `strain train` with its required flags, and then these.
TrainFlags train(const std::string& flags);

// The settings of a run whose ds.json holds `configuration`. With no flags, no command line is parsed.
Settings configured(const std::string& configuration, const std::string& flags = "", int ranks = 1);

std::string lines(const std::vector<std::string>& notes);

}  // namespace strain::test
