#include "trainer/tokenizer/pipeline/step_limits.h"

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

constexpr size_t kMaxStageSteps = 1000;

void collect_steps(const JsonView& spec, std::string_view list_key, std::vector<JsonView>& steps) {
  if (spec["type"].text() == "Sequence") {
    for (const JsonView& step : spec[list_key].items()) collect_steps(step, list_key, steps);
    return;
  }
  if (steps.size() == kMaxStageSteps) {
    spec.refuse_damaged(fmt::format("it has more than {} {}", kMaxStageSteps, list_key));
  }
  steps.push_back(spec);
}

}  // namespace

std::vector<JsonView> steps_of(const JsonView& stage, std::string_view list_key) {
  std::vector<JsonView> steps;
  if (!stage.is_null()) collect_steps(stage, list_key, steps);
  return steps;
}

const std::string& inserted_text(const JsonView& spec) {
  if (spec.text().size() > kMaxInsertedBytes) {
    spec.refuse_damaged(
        fmt::format("a step inserts more than {} bytes: {}", kMaxInsertedBytes, in_quotes(spec.text())));
  }
  return spec.text();
}

void GrowthLimit::check(size_t input_bytes, size_t bytes) const {
  constexpr size_t kMaxGrowth = 64;  // for comparison, NFKD can lengthen a text 11 times
  constexpr size_t kSpareBytes = 1024;
  if (bytes <= kMaxGrowth * input_bytes + kSpareBytes) return;
  throw Error(
      "{}: the tokenizer's {} makes a text more than {} times as long. The file is probably "
      "damaged: download or save it again.",
      file_, name_, kMaxGrowth);
}

}  // namespace strain::text
