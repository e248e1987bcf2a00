#include "trainer/tasks/preview.h"

#include "trainer/data/dataset.h"

namespace strain {

std::string pooled_text(std::span<const int32_t> ids, const PreviewStyle& style) {
  LabelledExample example{{ids.begin(), ids.end()}, std::vector(ids.size(), kNoLabel)};
  const Classifier& classifier = style.model.classifier.value();
  if (classifier.pooling == Pooling::kMean) example.labels.assign(ids.begin(), ids.end());
  const int64_t position = classifier.pooled_position(ids);
  example.labels[position] = ids[position];
  return marked_text(example, style.tokenizer, style.marks);
}

}  // namespace strain
