// Deals with the keys of a DeepSpeed configuration that no setting reads.
#pragma once

#include <string>
#include <vector>

#include "trainer/config/config_file.h"

namespace strain::config {

// Records a mistake for each feature that the file turns on, that strain lacks, and that would change the
// result.
void reject_unsupported_features(ConfigFile& file);

// Returns one line each for the keys that were used, translated and without effect, and then a warning for
// each unknown key. Call it after every setting has been read.
std::vector<std::string> report_keys(const ConfigFile& file);

}  // namespace strain::config
