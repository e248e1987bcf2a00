// Replaces the entry point of strain's cuDNN module. The plans are in a separate library, so that a shell or
// a launcher with the same LD_PRELOAD does not load LibTorch.
#include <dlfcn.h>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "trainer/kernels/cudnn/attention.h"

extern "C" strain::cudnn::AttentionPlan* strain_make_attention_plan_1(
    const strain::cudnn::AttentionProblem& problem, std::string& reason) {
  static void* const plans = dlopen("cudnn_plans.so", RTLD_NOW);
  if (plans == nullptr) stand_in::give_up(dlerror());
  stand_in::count("cudnn_plans");
  return reinterpret_cast<strain::cudnn::AttentionPlan::Make*>(dlsym(plans, "stand_in_attention_plan"))(
      problem, reason);
}
