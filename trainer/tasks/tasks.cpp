#include "trainer/tasks/tasks.h"

#include "trainer/tasks/task.h"

namespace strain {

TaskList all_tasks() {
  static const std::vector<const TaskRules*> tasks{&summarization_task(), &translation_task(),   &mlm_task(),
                                                   &clm_task(),           &sft_task(),           &dpo_task(),
                                                   &reward_task(),        &classification_task()};
  return tasks;
}

const Task* find_task(std::string_view name) {
  for (const TaskRules* task : all_tasks()) {
    if (task->traits.name == name) return dynamic_cast<const Task*>(task);
  }
  return nullptr;
}

const Task* task_of(const Recipe& recipe) { return dynamic_cast<const Task*>(recipe.task); }

}  // namespace strain
