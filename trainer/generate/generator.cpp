#include "trainer/generate/generator.h"

#include <algorithm>
#include <exception>

#include "runtime/error.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/ops/thin_product.h"

namespace strain {
namespace {

int64_t start_tokens(const Model& model, int64_t prompt_tokens) {
  return model.kind == ModelKind::kEncoderDecoder ? 1 : prompt_tokens;
}

// Only the chosen tokens travel to the host, not a row of the vocabulary's length for each.
void take_likeliest(const at::Tensor& logits, std::span<Search* const> searches) {
  const at::Tensor best = logits.argmax(1).masked_fill(logits.isfinite().all(1).logical_not(), -1).cpu();
  for (size_t i = 0; i < searches.size(); ++i) {
    const int64_t token = best.const_data_ptr<int64_t>()[i];
    if (token < 0) fail_for_logits();
    searches[i]->advance_to(static_cast<int32_t>(token));
  }
}

// The searches must all have equally many hypotheses.
void search_on_host(const at::Tensor& logits, std::span<Search* const> searches) {
  const at::Tensor on_host = logits.cpu().to(at::kFloat).contiguous();
  const std::span all(on_host.data_ptr<float>(), static_cast<size_t>(on_host.numel()));
  const size_t each = all.size() / searches.size();
  std::vector<std::exception_ptr> failures(searches.size());
  cpu::for_each_chunk(std::ssize(searches), 1, [&](const cpu::Chunk& task) {
    try {
      searches[task.index]->advance(all.subspan(task.index * each, each));
    } catch (const std::exception&) {
      failures[task.index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

int64_t generation_limit(const Model& model, const Decoding& decoding, int64_t prompt_tokens) {
  const int64_t start = start_tokens(model, prompt_tokens);
  const int64_t room = model.positions.value_or(INT64_MAX) - start;
  if (room < 1) {
    throw Error("a prompt has {} tokens, and the model only {} positions. Shorten the prompt.", start,
                *model.positions);
  }
  const int64_t limit = decoding.most.after(start);
  if (limit < 1) {
    throw Error(
        "max_length is {}, and the text has {} tokens before any is generated. Give --max_new_tokens.",
        decoding.most.tokens, start);
  }
  return std::min(limit, room);
}

// The last token that is generated is never read.
int64_t most_decoder_tokens(const Model& model, const Decoding& decoding, int64_t prompt_tokens) {
  return start_tokens(model, prompt_tokens) + generation_limit(model, decoding, prompt_tokens) - 1;
}

Generator::Generator(Inference& inference, const Decoding& decoding, int64_t most_prompts,
                     int64_t longest_prompt)
    : inference_(inference),
      decoding_(decoding),
      most_prompts_(most_prompts),
      continuation_(inference.model(), inference.device(), most_prompts * decoding.num_beams,
                    most_decoder_tokens(inference.model(), decoding, longest_prompt)) {}

void Generator::start(std::span<const Prompt> prompts) {
  const Model& model = inference_.model();
  std::vector<std::vector<int32_t>> texts;
  texts.reserve(prompts.size());
  for (const auto& [id, tokens, key] : prompts) {
    auto search = std::make_unique<Search>(
        decoding_, model.kind == ModelKind::kEncoderDecoder ? std::vector{model.decoder_start_token} : tokens,
        generation_limit(model, decoding_, std::ssize(tokens)), key);
    running_.push_back({id, std::move(search), {continuation_.size() + std::ssize(texts)}});
    texts.push_back(tokens);
  }
  choose(continuation_.add_prompts(texts), /*first_block=*/0, std::span(running_).last(prompts.size()));
}

void Generator::step() {
  std::vector<int64_t> tokens;
  tokens.reserve(continuation_.size());
  for (const Running& each : running_) {
    for (const Search::Hypothesis& hypothesis : each.search->running())
      tokens.push_back(hypothesis.tokens.back());
  }
  choose(continuation_.extend(tokens), inference_.model().first_decoding_block, running_);
}

// Runs the batch, which has the hypotheses of `some`, and gives each of those searches its logits.
void Generator::choose(const Batch& batch, size_t first_block, std::span<Running> some) {
  const ops::ThinProducts thin_products;
  const at::Tensor logits = inference_.run(&batch, first_block);
  std::vector<Search*> searches(some.size());
  std::ranges::transform(some, searches.begin(), [](const Running& each) { return each.search.get(); });
  const bool on_device = !logits.is_cpu() && std::ranges::all_of(searches, &Search::takes_likeliest);
  (on_device ? take_likeliest : search_on_host)(logits, searches);

  for (Running& each : some) {
    const std::vector<int64_t> before = std::exchange(each.hypotheses, {});
    for (const Search::Hypothesis& hypothesis : each.search->running())
      each.hypotheses.push_back(before[hypothesis.parent]);
  }
  drop_finished();
}

// The last prompt takes a finished one's place, so that no other has to move in the cache.
void Generator::drop_finished() {
  for (size_t i = running_.size(); i-- > 0;) {
    if (!running_[i].search->done()) continue;
    finished_.push_back({running_[i].id, running_[i].search->result()});
    if (i + 1 < running_.size()) running_[i] = std::move(running_.back());
    running_.pop_back();
  }
  std::vector<int64_t> parents;
  for (Running& each : running_) {
    for (int64_t& index : each.hypotheses) parents.push_back(std::exchange(index, std::ssize(parents)));
  }
  continuation_.select(parents);
}

}  // namespace strain
