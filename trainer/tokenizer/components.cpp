#include "trainer/tokenizer/components.h"

#include <fmt/core.h>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/models.h"
#include "trainer/tokenizer/steps.h"

namespace strain::text {
namespace {

PostProcessor read_template(const Spec& spec) {
  constexpr size_t kMaxFrameIds = 1000;
  PostProcessor frame;
  int texts = 0;
  for (const Spec& part : spec["single"].items()) {
    if (!part["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const std::string& name = part["SpecialToken"]["id"].text();
    const std::vector<Spec> ids = spec["special_tokens"][name]["ids"].items();
    if (ids.empty()) spec.refuse_damaged("its template has no id for " + in_quotes(name));
    for (const Spec& id : ids) (texts == 0 ? frame.before : frame.after).push_back(id.id());
    if (frame.before.size() + frame.after.size() > kMaxFrameIds) {
      spec.refuse_damaged(fmt::format("its template adds more than {} tokens", kMaxFrameIds));
    }
  }
  if (texts != 1) spec.refuse_damaged("its template does not hold the text exactly once");
  return frame;
}

PostProcessor read_processor(const Spec& spec) {
  const std::string& type = spec["type"].text();
  if (type == "ByteLevel") return {};  // it only trims offsets
  if (type == "TemplateProcessing") return read_template(spec);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    spec.refuse_unknown("the post-processor", type);
  return {{spec["cls"].item(1).id()}, {spec["sep"].item(1).id()}};
}

}  // namespace

std::string model_type_of(const Spec& spec) {
  // Early files leave the type to be told from the keys.
  std::string type = "Unigram";
  if (!spec["unk_token"].is_null()) type = "WordPiece";
  if (!spec["merges"].is_null()) type = "BPE";
  if (!spec["type"].is_null()) type = spec["type"].text();
  return type;
}

std::unique_ptr<Model> make_model(const Spec& spec) {
  const std::string type = model_type_of(spec);
  if (type == "WordPiece") return make_word_piece(spec);
  if (type == "BPE") return make_bpe(spec);
  if (type != "Unigram") spec.refuse_unknown("the tokenizer model", type);
  return make_unigram(spec);
}

PostProcessor make_post_processor(const Spec& spec) {
  PostProcessor frame;
  for (const Spec& step : steps_of(spec, "processors")) {
    PostProcessor next = read_processor(step);
    if (next.before.empty() && next.after.empty()) continue;
    if (!frame.before.empty() || !frame.after.empty()) {
      spec.refuse_unknown("a second post-processor that adds tokens,", step["type"].text());
    }
    frame = std::move(next);
  }
  return frame;
}

}  // namespace strain::text
