#include "trainer/data/task_rules.h"

#include "trainer/data/labeler.h"

namespace strain {

std::unique_ptr<Labeler> TaskRules::labeler(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const {
  return std::make_unique<Labeler>();
}

}  // namespace strain
