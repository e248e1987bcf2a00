#include "trainer/tasks/tasks.h"

#include <algorithm>
#include <array>

#include "trainer/tasks/task.h"

namespace strain {

std::span<const Task* const> all_tasks() {
  static const std::array all{
      &summarization_task(),  &mlm_task(),        &clm_task(), &sft_task(), &dpo_task(), &reward_task(),
      &classification_task(), &translation_task()};
  return all;
}

TaskList rules_of_all_tasks() {
  static const std::vector<const TaskRules*> rules(all_tasks().begin(), all_tasks().end());
  return rules;
}

const Task* find_task(std::string_view name) {
  const auto found = std::ranges::find(all_tasks(), name, [](const Task* task) { return task->traits.name; });
  return found != all_tasks().end() ? *found : nullptr;
}

const Task* task_of(const Recipe& recipe) { return dynamic_cast<const Task*>(recipe.task); }

}  // namespace strain
