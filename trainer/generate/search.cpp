#include "trainer/generate/search.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/error.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();
constexpr double kLowestTemperature = 1e-20;  // already greedy; a lower one would overflow the scores

void log_softmax(std::span<float> row) {
  const float peak = std::ranges::max(row);
  double sum = 0;
  for (const float logit : row) sum += std::exp(logit - peak);
  const auto log_sum = static_cast<float>(std::log(sum));
  for (float& logit : row) logit = logit - peak - log_sum;
}

// Returns Gumbel noise. After adding it to each score, the highest score is a sample from their softmax, and
// the k highest are k samples without replacement.
float gumbel(uint64_t key) {
  return static_cast<float>(-std::log(-std::log((static_cast<double>(key >> 12) + 0.5) * 0x1p-52)));
}

bool is_better(const Search::Hypothesis& a, const Search::Hypothesis& b) { return a.score > b.score; }

}  // namespace

void fail_for_logits() {
  throw Error("the model's logits are not finite. Check its weights; with --fp16, use --bf16 or neither.");
}

Search::Search(const Decoding& decoding, std::vector<int32_t> start, int64_t limit, uint64_t key)
    : decoding_(decoding),
      start_(std::ssize(start)),
      limit_(limit),
      key_(key),
      running_{{std::move(start)}} {}

void Search::advance(std::span<float> logits) {
  if (done_) return;
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) fail_for_logits();
  const size_t vocabulary = logits.size() / running_.size();
  const bool beams = decoding_.num_beams > 1;
  for (size_t i = 0; i < running_.size(); ++i) {
    const std::span<float> row = logits.subspan(i * vocabulary, vocabulary);
    if (beams) log_softmax(row);
    apply_penalties(running_[i], row);
    if (decoding_.do_sample) filter_for_sampling(row);
    if (!beams) continue;
    for (float& score : row) score += running_[i].score;
  }
  ++generated_;
  if (beams) {
    // Take enough candidates that every beam can continue, even if each beam's best ones are all end tokens.
    return keep_beams(
        candidates(logits, std::max<size_t>(2, 1 + decoding_.end_tokens.size()) * decoding_.num_beams));
  }
  finished_ = running_ = candidates(logits, 1);
  done_ = ends(running_[0]);
}

bool Search::takes_likeliest() const {
  return decoding_.num_beams == 1 && !decoding_.do_sample && decoding_.repetition_penalty == 1 &&
         decoding_.no_repeat_ngram_size == 0 && decoding_.suppressed_tokens.empty() &&
         generated_ >= decoding_.least.after(start_);
}

void Search::advance_to(int32_t token) {
  ++generated_;
  running_[0].tokens.push_back(token);
  done_ = ends(running_[0]);
  if (done_) finished_ = running_;
}

std::vector<int32_t> Search::result() const {
  return {finished_[0].tokens.begin() + start_, finished_[0].tokens.end()};
}

void Search::apply_penalties(const Hypothesis& hypothesis, std::span<float> scores) const {
  const std::vector<int32_t>& tokens = hypothesis.tokens;
  if (const auto penalty = static_cast<float>(decoding_.repetition_penalty); penalty != 1) {
    std::vector<bool> seen(scores.size());
    for (const int32_t id : tokens) {
      if (!seen[id]) scores[id] = scores[id] < 0 ? scores[id] * penalty : scores[id] / penalty;
      seen[id] = true;
    }
  }
  const int64_t n = decoding_.no_repeat_ngram_size;
  for (auto first = tokens.begin(); n > 0 && tokens.end() - first >= n; ++first) {
    if (std::equal(tokens.end() - (n - 1), tokens.end(), first)) scores[first[n - 1]] = kImpossible;
  }
  for (const int32_t id : decoding_.suppressed_tokens) scores[id] = kImpossible;
  if (generated_ >= decoding_.least.after(start_)) return;
  for (const int32_t id : decoding_.end_tokens) scores[id] = kImpossible;
}

// Applies temperature, top-k, top-p and min-p, in that order.
void Search::filter_for_sampling(std::span<float> scores) const {
  const auto temperature = static_cast<float>(std::max(decoding_.temperature, kLowestTemperature));
  for (float& score : scores) score /= temperature;
  const size_t least = std::min(
      scores.size(), decoding_.num_beams > 1 ? 1 + std::max<size_t>(1, decoding_.end_tokens.size()) : 1);
  std::vector<float> best(decoding_.top_k > 0 ? std::clamp<size_t>(decoding_.top_k, least, scores.size())
                                              : scores.size());
  std::ranges::partial_sort_copy(scores, best, std::greater(), {}, {});
  double total = 0, mass = 0;
  for (const float score : best) total += std::exp(score - best[0]);
  size_t kept = 0;
  for (; kept < best.size(); ++kept) {
    const double weight = std::exp(best[kept] - best[0]);
    if (kept >= least && (mass >= decoding_.top_p * total || weight < decoding_.min_p)) break;
    mass += weight;
  }
  std::ranges::replace_if(
      scores, [&](float score) { return score < best[kept - 1]; }, kImpossible);
}

// Returns the `count` best continuations, or sampled ones when sampling, with the best first.
std::vector<Search::Hypothesis> Search::candidates(std::span<const float> scores, size_t count) const {
  // The highest ranks so far, with their indices. Of two equal ones, the earlier comes first.
  std::vector<std::pair<float, size_t>> top;
  const bool samples = decoding_.do_sample;
  float lowest = kImpossible;
  for (size_t i = 0; i < scores.size(); ++i) {
    float rank = scores[i];
    if (samples && rank != kImpossible) rank += gumbel(derive(derive(key_, generated_), i));
    if (i >= count && rank <= lowest) continue;
    top.emplace(std::ranges::find_if(top, [&](const auto& each) { return each.first < rank; }), rank, i);
    if (top.size() > count) top.pop_back();
    lowest = top.back().first;
  }
  const size_t vocabulary = scores.size() / running_.size();
  std::vector<Hypothesis> best;
  for (const auto& [rank, i] : top) {
    best.push_back({running_[i / vocabulary].tokens, scores[i], static_cast<int64_t>(i / vocabulary)});
    best.back().tokens.push_back(static_cast<int32_t>(i % vocabulary));
  }
  std::ranges::stable_sort(best, is_better);
  return best;
}

bool Search::ends(const Hypothesis& hypothesis) const {
  return generated_ == limit_ || std::ranges::count(decoding_.end_tokens, hypothesis.tokens.back()) > 0;
}

float Search::length_normalized(float score, int64_t length) const {
  return score / static_cast<float>(std::pow(length, decoding_.length_penalty));
}

void Search::keep_beams(std::vector<Hypothesis> best) {
  const auto beams = static_cast<size_t>(decoding_.num_beams);
  running_.clear();
  for (size_t i = 0; i < best.size(); ++i) {
    if (!ends(best[i])) {
      running_.push_back(best[i]);
    } else if (i < beams) {
      finished_.push_back({best[i].tokens, length_normalized(best[i].score, generated_)});
    }
  }
  std::ranges::stable_sort(finished_, is_better);
  if (finished_.size() > beams) finished_.resize(beams);

  const bool assumes_full_length =
      decoding_.stopping == Decoding::Stopping::kNever && decoding_.length_penalty > 0;
  done_ =
      running_.empty() || (finished_.size() == beams &&
                           (decoding_.stopping == Decoding::Stopping::kEarly ||
                            length_normalized(running_[0].score, assumes_full_length ? limit_ : generated_) <=
                                finished_.back().score));
  running_.resize(beams, {best[0].tokens, kImpossible, best[0].parent});
}

}  // namespace strain
