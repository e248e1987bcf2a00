// What can be told from the command that a step runs.
#pragma once

#include <string>

#include "spank/base/text.h"

namespace strain::spank {

// Whether any word, or any word of a shell line among them, names one of the programs.
bool mentions(const Words& command, const Words& programs);

// torchrun and its like, which start a worker for each GPU.
bool starts_workers(const Words& command);

// Whether the program itself is the trainer.
bool is_trainer(const Words& command);

bool starts_container(const Words& command);

// `word` follows a bare --deepspeed. Throws Refusal if it looks meant as the option's value.
void refuse_detached_value(const std::string& word);

// The absolute path of the configuration file in the first of the folders that has it. Throws Refusal.
std::string locate_config(const std::string& config, const Words& folders);

}  // namespace strain::spank
