#include "trainer/run/aux_loss.h"

#include "runtime/error.h"
#include "trainer/data/task_rules.h"

namespace strain {

std::optional<double> choose_aux_loss_coef(const TrainFlags& flags, const Model& model,
                                           const Console& console) {
  const std::optional<double> given = flags.router_aux_loss_coef;
  if (!model.routers) {
    if (given.value_or(0) == 0) return std::nullopt;
    throw Error("--router_aux_loss_coef is {}, but the model has no experts to balance. Remove the flag.",
                *given);
  }
  if (given) return given;
  // TRL's trainers for sft and dpo always add the loss. transformers' own language models add it if their
  // configuration says so, and its classifiers never do.
  const TaskTraits& task = flags.data.recipe.task->traits;
  const Routers& routers = *model.routers;
  if (task.balances_experts || (routers.outputs_logits && !task.classifies)) return routers.aux_loss_coef;
  if (!task.classifies && routers.aux_loss_coef > 0) {
    console.note(
        fmt::format("as in transformers, --task {} adds no balancing loss, since the model's "
                    "output_router_logits is false. "
                    "Give --router_aux_loss_coef {} to add it.",
                    task.name, routers.aux_loss_coef));
  }
  return 0;
}

}  // namespace strain
