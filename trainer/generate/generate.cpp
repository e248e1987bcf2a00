#include "trainer/generate/generate.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/generate/search.h"
#include "trainer/models/continuation.h"

namespace strain {
namespace {

Search start_search(const Model& model, const Decoding& decoding, const std::vector<int32_t>& prompt,
                    uint64_t key) {
  std::vector<int32_t> start =
      model.kind == ModelKind::kEncoderDecoder ? std::vector{model.decoder_start_token} : prompt;
  const int64_t room = model.positions.value_or(INT64_MAX) - std::ssize(start);
  if (room < 1) {
    throw Error("a prompt has {} tokens, and the model only {} positions. Shorten the prompt.", start.size(),
                *model.positions);
  }
  const int64_t limit = decoding.most.after(std::ssize(start));
  if (limit < 1) {
    throw Error(
        "max_length is {}, and the text has {} tokens before any is generated. Give --max_new_tokens.",
        decoding.most.tokens, start.size());
  }
  return {decoding, std::move(start), std::min(limit, room), key};
}

// Gives each search its rows of the logits, and extends the continuation by the tokens that they choose.
void choose(std::vector<Search>& searches, const at::Tensor& logits, Continuation& continuation) {
  const at::Tensor on_host = logits.cpu().to(at::kFloat);
  std::vector<int64_t> parents, tokens;
  int64_t first_row = 0;
  for (Search& search : searches) {
    const at::Tensor rows = on_host.narrow(0, first_row, std::ssize(search.running()));
    search.advance({rows.data_ptr<float>(), static_cast<size_t>(rows.numel())});
    for (const Search::Hypothesis& hypothesis : search.running()) {
      parents.push_back(first_row + hypothesis.parent);
      tokens.push_back(hypothesis.tokens.back());
    }
    first_row += rows.size(0);
  }
  continuation.extend(parents, tokens);
}

}  // namespace

TokenLists continue_prompts(Inference& inference, const Decoding& decoding, const TokenLists& prompts,
                            std::span<const uint64_t> keys) {
  const Model& model = inference.model();
  std::vector<Search> searches;
  searches.reserve(prompts.size());
  for (size_t i = 0; i < prompts.size(); ++i)
    searches.push_back(start_search(model, decoding, prompts[i], keys[i]));
  std::optional<Continuation> continuation;
  if (!prompts.empty()) continuation.emplace(model, prompts, inference.device());

  for (size_t first_block = 0;; first_block = model.first_decoding_block) {
    const bool busy = !std::ranges::all_of(searches, &Search::done);
    if (inference.sum(std::array{busy ? 1.0 : 0.0})[0] == 0) break;
    const at::Tensor logits = inference.run(busy ? &continuation->batch() : nullptr, first_block);
    if (busy) choose(searches, logits, *continuation);
  }
  TokenLists results;
  results.reserve(searches.size());
  for (const Search& search : searches) results.push_back(search.result());
  return results;
}

}  // namespace strain
