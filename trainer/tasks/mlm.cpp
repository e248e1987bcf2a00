// Masked language modelling: the model restores tokens that were hidden at random, as BERT was trained to.
#include "runtime/error.h"
#include "trainer/data/labeler.h"
#include "trainer/kernels/random.h"
#include "trainer/tasks/language_modeling.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

class MaskingLabeler : public Labeler {
 public:
  MaskingLabeler(double rate, const Tokenizer& tokenizer)
      : rate_(rate), vocabulary_size_(tokenizer.vocabulary_size()), special_ids_(tokenizer.ids_before()) {
    special_ids_.insert(special_ids_.end(), tokenizer.ids_after().begin(), tokenizer.ids_after().end());
    const std::optional<int32_t> mask_id = tokenizer.roles().mask;
    if (!mask_id) {
      throw Error(
          "--task mlm needs a mask token, and the tokenizer has none. Give --tokenizer_name a tokenizer that "
          "has "
          "one, such as BERT's.");
    }
    mask_id_ = *mask_id;
  }

  int64_t candidates(const Example& stored) const override {
    return std::ranges::count_if(stored.source, [&](int32_t id) { return is_maskable(id); });
  }

  // Rounding the expected count at random gives each token the same chance as tossing a coin for it would.
  int64_t label_count(int64_t candidates, uint64_t key) const override {
    const double uniform = static_cast<double>(derive(key, kCount) >> 11) * 0x1p-53;
    const auto rounded = static_cast<int64_t>(rate_ * static_cast<double>(candidates) + uniform);
    return std::min(std::max<int64_t>(rounded, 1), candidates);
  }

  // Knuth's selection sampling chooses the tokens. Of those, 80% are masked, 10% replaced and 10% kept.
  void add_labels(Example& stored, uint64_t key) const override {
    int64_t left = candidates(stored);
    int64_t wanted = label_count(left, key);
    stored.labels.assign(stored.source.size(), kNoLabel);
    for (size_t position = 0; wanted > 0; ++position) {
      const auto random_below = [&](RandomStream stream, int64_t bound) {
        return static_cast<int64_t>(derive(derive(key, stream), position) % bound);
      };
      int32_t& id = stored.source[position];
      if (!is_maskable(id) || random_below(kChoice, left--) >= wanted) continue;
      --wanted;
      stored.labels[position] = id;
      const int64_t tenth = random_below(kTreatment, 10);
      if (tenth < 8) id = mask_id_;
      if (tenth == 8) id = static_cast<int32_t>(random_below(kReplacement, vocabulary_size_));
    }
  }

  std::string settings() const override { return fmt::format("/{}", rate_); }

 private:
  // One key gives these independent streams of random numbers.
  enum RandomStream : uint64_t { kCount, kChoice, kTreatment, kReplacement };

  bool is_maskable(int32_t id) const { return std::ranges::find(special_ids_, id) == special_ids_.end(); }

  double rate_;
  int32_t mask_id_ = 0;
  int64_t vocabulary_size_;
  std::vector<int32_t> special_ids_;  // the tokens that the tokenizer puts around a text, such as [CLS]
};

class Mlm : public LanguageModelingTask {
 public:
  Mlm()
      : LanguageModelingTask({.name = "mlm", .held_out_percent = 5, .counts_examples = true},
                             ModelKind::kEncoder) {}

  std::vector<std::string_view> flags(const Recipe& recipe) const override {
    std::vector<std::string_view> names = LanguageModelingTask::flags(recipe);
    names.emplace_back("--mlm_probability");
    return names;
  }

  std::unique_ptr<Labeler> labeler(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<MaskingLabeler>(recipe.mlm_probability, tokenizer);
  }
};

}  // namespace

const Task& mlm_task() {
  static const Mlm task;
  return task;
}

}  // namespace strain
