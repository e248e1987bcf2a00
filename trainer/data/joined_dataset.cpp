#include "trainer/data/joined_dataset.h"

#include <algorithm>

namespace strain {
namespace {

class JoinedDataset : public Dataset {
 public:
  explicit JoinedDataset(std::vector<std::unique_ptr<Dataset>> parts) : parts_(std::move(parts)) {
    starts_.reserve(parts_.size() + 1);
    for (const auto& part : parts_) starts_.push_back(starts_.back() + part->size());
  }

  int64_t size() const override { return starts_.back(); }

  LengthStats length_stats() const override {
    LengthStats all;
    Extent total;
    for (const auto& part : parts_) {
      const auto [mean, longest, packed] = part->length_stats();
      total = {total.source + mean.source * part->size(), total.target + mean.target * part->size()};
      all.longest = {std::max(all.longest.source, longest.source),
                     std::max(all.longest.target, longest.target)};
      all.packed = all.packed || packed;
    }
    all.mean = {total.source / size(), total.target / size()};
    return all;
  }

  Extent extent(int64_t record) const override { return ask(&Dataset::extent, record); }
  BatchShape shape(int64_t record) const override { return ask(&Dataset::shape, record); }
  int64_t label_count(int64_t record, uint64_t draw) const override {
    return ask(&Dataset::label_count, record, draw);
  }
  Example example(int64_t record, uint64_t draw) const override {
    return ask(&Dataset::example, record, draw);
  }
  std::string place(int64_t record) const override { return ask(&Dataset::place, record); }

 private:
  // Passes a question on to the part that has the example.
  template <class Answer, class... More>
  Answer ask(Answer (Dataset::*question)(int64_t, More...) const, int64_t record, More... more) const {
    const auto part = std::ranges::upper_bound(starts_, record) - starts_.begin() - 1;
    return (*parts_.at(part).*question)(record - starts_[part], more...);
  }

  std::vector<std::unique_ptr<Dataset>> parts_;
  std::vector<int64_t> starts_{0};  // each part's first example, and then the number of all examples
};

}  // namespace

std::unique_ptr<Dataset> join_datasets(std::vector<std::unique_ptr<Dataset>> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  return std::make_unique<JoinedDataset>(std::move(parts));
}

}  // namespace strain
