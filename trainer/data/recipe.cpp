#include "trainer/data/recipe.h"

#include "trainer/data/task_rules.h"

namespace strain {

double DataFlags::held_out_percent() const {
  return validation_split_percentage.value_or(recipe.task != nullptr ? recipe.task->traits.held_out_percent
                                                                     : 0);
}

bool Recipe::keeps_line_breaks() const { return keep_linebreaks.value_or(task->traits.keeps_line_breaks); }

}  // namespace strain
