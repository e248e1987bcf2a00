// Inspects the command that a step runs.
#pragma once

#include <string>

#include "spank/base/text.h"

namespace strain::spank {

// Returns whether the command names one of the programs, either as an argument or inside a shell line.
bool mentions(const Words& command, const Words& programs);

// Returns whether the command uses a launcher such as torchrun, which starts a worker for each GPU.
bool starts_workers(const Words& command);

// Returns whether the program itself is the trainer.
bool is_trainer(const Words& command);

bool starts_container(const Words& command);

// `word` is what follows a --deepspeed with no "=". Throws Refusal if the user seems to have meant it as the
// option's value.
void refuse_detached_value(const std::string& word, const std::string& option = "--deepspeed");

// Returns the absolute path of the configuration file in the first folder that has it. Throws Refusal if none
// does.
std::string locate_config(const std::string& config, const Words& folders);

}  // namespace strain::spank
