#include <fmt/core.h>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

PostProcessor read_template(const JsonView& spec) {
  constexpr size_t kMaxTemplateIds = 1000;
  PostProcessor post_processor;
  int texts = 0;
  for (const JsonView& part : spec["single"].items()) {
    if (!part["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const std::string& name = part["SpecialToken"]["id"].text();
    const std::vector<JsonView> ids = spec["special_tokens"][name]["ids"].items();
    if (ids.empty()) spec.refuse_damaged("its post-processor's template has no id for " + in_quotes(name));
    for (const JsonView& id : ids)
      (texts == 0 ? post_processor.before : post_processor.after).push_back(id.id());
    if (post_processor.before.size() + post_processor.after.size() > kMaxTemplateIds) {
      spec.refuse_damaged(
          fmt::format("its post-processor's template adds more than {} tokens", kMaxTemplateIds));
    }
  }
  if (texts != 1)
    spec.refuse_damaged("its post-processor's template does not contain the input text exactly once");
  return post_processor;
}

PostProcessor read_processor(const JsonView& spec) {
  const std::string& type = spec["type"].text();
  if (type == "ByteLevel") return {};  // it only trims offsets, which strain does not keep
  if (type == "TemplateProcessing") return read_template(spec);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    spec.refuse_unsupported("the post-processor", type);
  return {{spec["cls"].item(1).id()}, {spec["sep"].item(1).id()}};
}

}  // namespace

PostProcessor make_post_processor(const JsonView& spec) {
  PostProcessor post_processor;
  for (const JsonView& step : steps_of(spec, "processors")) {
    PostProcessor next = read_processor(step);
    if (next.before.empty() && next.after.empty()) continue;
    if (!post_processor.before.empty() || !post_processor.after.empty()) {
      spec.refuse_unsupported("a second token-adding post-processor, here of the type", step["type"].text());
    }
    post_processor = std::move(next);
  }
  return post_processor;
}

}  // namespace strain::text
