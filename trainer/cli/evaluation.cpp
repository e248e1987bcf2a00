#include "trainer/cli/evaluation.h"

#include <cmath>

#include "trainer/data/sampler.h"
#include "trainer/generate/generate.h"
#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/metrics/rouge.h"

namespace strain {

std::optional<DecodingChoices> summary_choices(const Recipe& recipe, const EvaluationFlags& flags) {
  if (recipe.task != Task::kSummarization || flags.predict_with_generate != true) return std::nullopt;
  DecodingChoices choices = flags.decoding;
  // As in transformers' summarization script. The limit counts the start token.
  choices.max_length = choices.max_length.value_or(
      std::max<int64_t>(2, recipe.val_max_target_length.value_or(recipe.max_target_length)));
  return choices;
}

Generation most_generated(const Decoding& decoding) { return {decoding.num_beams, decoding.most.after(1)}; }

Evaluator::Evaluator(const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
                     const Pretrained& pretrained, uint64_t seed)
    : data_(data), flags_(flags), pretrained_(pretrained), seed_(seed) {
  if (const auto choices = summary_choices(recipe, flags)) decoding_ = pretrained.decoding(*choices);
}

HeldOutBatches Evaluator::batches() const {
  return {&data_, flags_.per_device_eval_batch_size, decoding_ ? most_generated(*decoding_) : Generation()};
}

Scores Evaluator::run(Parameters& parameters, Device& device, Communicator& communicator) const {
  Inference inference(pretrained_.model, parameters, device, communicator);
  Scores scores = likelihood(inference, data_.size());
  if (decoding_) std::ranges::move(summaries(inference), std::back_inserter(scores));
  return scores;
}

double Evaluator::sample_loss(Parameters& parameters, Device& device, Communicator& communicator) const {
  Inference inference(pretrained_.model, parameters, device, communicator);
  return loss_of(likelihood(inference, sample_size()));
}

void Evaluator::for_each_batch(const Inference& inference, int64_t count, const BatchFits& fits,
                               const std::function<void(std::span<const int64_t>)>& work) const {
  const int64_t batch_size = flags_.per_device_eval_batch_size, round = batch_size * inference.ranks();
  const int64_t stride = data_.size() / count;
  for (int64_t first = 0; first < count; first += round) {
    std::vector<int64_t> all, mine;
    std::vector<BatchShape> shapes(inference.ranks());
    for (int64_t index = first; index < std::min(count, first + round); ++index) {
      const int64_t record = index * stride, taker = index % inference.ranks();
      all.push_back(record);
      if (taker == inference.rank()) mine.push_back(record);
      if (fits) shapes[taker] = shapes[taker] + data_.shape(record);
    }
    if (!fits || std::ranges::all_of(shapes, std::cref(fits))) {
      work(mine);
    } else {
      for (const auto& part : deal(data_, all, inference.rank(), inference.ranks(), 1, batch_size, fits))
        work(part);
    }
  }
}

// Every evaluation masks the same tokens.
Scores Evaluator::likelihood(Inference& inference, int64_t count) const {
  at::Tensor sums;
  double labels = 0;
  for_each_batch(inference, count, scoring_fits_, [&](std::span<const int64_t> records) {
    if (records.empty()) return void(inference.run(nullptr));
    Batch batch =
        make_batch(pretrained_.model, data_, records, {.device = inference.device(), .draw = seed_});
    batch.goal = Goal::kScores;
    const at::Tensor scores = inference.run(&batch);
    sums = sums.defined() ? sums.add(scores) : scores;
    for (const int64_t record : records) labels += static_cast<double>(data_.label_count(record, seed_));
  });
  std::array<double, 3> mine{0, 0, labels};
  if (sums.defined()) std::copy_n(sums.cpu().data_ptr<double>(), 2, mine.begin());
  const std::vector<double> all = inference.sum(mine);
  const double loss = all[0] / all[2];
  return {{"loss", loss}, {"perplexity", std::exp(loss)}, {"accuracy", all[1] / all[2]}};
}

// Means over the records; ROUGE is in percent, as transformers reports it.
Scores Evaluator::summaries(Inference& inference) const {
  constexpr std::array kNames{"rouge1", "rouge2", "rougeL", "rougeLsum", "gen_len"};
  std::array<double, kNames.size()> sums{};
  const auto text_of = [&](std::span<const int32_t> ids) {
    return one_sentence_a_line(pretrained_.tokenizer.readable(ids));
  };
  for_each_batch(inference, data_.size(), generating_fits_, [&](std::span<const int64_t> records) {
    TokenLists sources, references;
    std::vector<uint64_t> keys;
    for (const int64_t record : records) {
      Example example = data_.example(record, seed_);
      sources.push_back(std::move(example.source));
      references.push_back(std::move(example.target));
      keys.push_back(derive(seed_, record));
    }
    const TokenLists written = continue_prompts(inference, *decoding_, sources, keys);
    for (size_t i = 0; i < written.size(); ++i) {
      const Rouge score = rouge(text_of(written[i]), text_of(references[i]));
      const std::array terms{100 * score.rouge1, 100 * score.rouge2, 100 * score.rougeL,
                             100 * score.rougeLsum, static_cast<double>(written[i].size())};
      std::ranges::transform(sums, terms, sums.begin(), std::plus());
    }
  });
  const std::vector<double> all = inference.sum(sums);
  Scores scores;
  for (size_t i = 0; i < kNames.size(); ++i)
    scores.emplace_back(kNames[i], all[i] / static_cast<double>(data_.size()));
  return scores;
}

}  // namespace strain
