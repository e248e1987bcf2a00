#include "trainer/tokenizer/models/mapped_model.h"

#include <algorithm>

#include "trainer/io/unicode.h"

namespace strain::text {

MappedModel::MappedModel(const JsonView& spec) {
  std::vector<std::string> keys = spec["vocab"].keys();
  const std::vector<JsonView> values = spec["vocab"].values();
  if (keys.empty()) spec.refuse_damaged("its vocabulary is empty");
  int32_t last_id = 0;
  for (const JsonView& id : values) last_id = std::max(last_id, id.id());
  if (last_id > 2 * std::ssize(keys) + 100'000) spec.refuse_damaged("most of its ids have no token");
  tokens_.resize(last_id + 1);
  ids_.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    std::string& token = tokens_[values[i].id()];
    if (!token.empty())
      spec.refuse_damaged(in_quotes(token) + " and " + in_quotes(keys[i]) + " have the same id");
    token = std::move(keys[i]);
    ids_[token] = values[i].id();
  }
  if (!spec["unk_token"].is_null()) unknown_id_ = MappedModel::id_of(spec["unk_token"].text());
}

}  // namespace strain::text
