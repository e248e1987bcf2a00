// The keys of a DeepSpeed configuration that no setting reads.
#pragma once

#include <string>
#include <vector>

#include "trainer/config/config_file.h"

namespace strain::config {

// Throws if the file turns on something that would change the maths and that strain lacks.
void refuse_foreign_maths(const ConfigFile& file);

// A line each for the keys used, translated and without effect, then a warning for each unknown key. Call it
// once every setting has been read.
std::vector<std::string> report_keys(const ConfigFile& file);

}  // namespace strain::config
