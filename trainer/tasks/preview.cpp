#include "trainer/tasks/preview.h"

#include "trainer/data/dataset.h"

namespace strain {

std::string pooled_text(std::span<const int32_t> ids, const PreviewStyle& style) {
  LabelledExample example{{ids.begin(), ids.end()}, std::vector(ids.size(), kNoLabel)};
  const int64_t position = style.model.classifier.value().pooled_position(ids);
  example.labels[position] = ids[position];
  return marked_text(example, style.tokenizer, style.marks);
}

}  // namespace strain
