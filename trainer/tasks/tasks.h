// The list of tasks.
#pragma once

#include <string_view>

#include "trainer/data/task_rules.h"

namespace strain {

class Task;

// Each is defined in the file of its name.
const Task& summarization_task();
const Task& translation_task();
const Task& mlm_task();
const Task& clm_task();
const Task& sft_task();
const Task& dpo_task();
const Task& reward_task();
const Task& classification_task();

std::span<const Task* const> all_tasks();

// Returns the same tasks as the parser of flags sees them.
TaskList rules_of_all_tasks();

// Returns null if no task has this name.
const Task* find_task(std::string_view name);

// Returns the task that --task chose, or null if the flag was not given.
const Task* task_of(const Recipe& recipe);

}  // namespace strain
