// The tools with which a task shows an example for `strain preview`.
#pragma once

#include <span>
#include <string>

#include "trainer/models/model.h"
#include "trainer/report/example_text.h"

namespace strain {

struct PreviewStyle {
  const Model& model;
  const Tokenizer& tokenizer;
  Marks marks;
  bool json = false;
};

// Returns a classifier's input as text, with a mark on the token at which the head reads it.
std::string pooled_text(std::span<const int32_t> ids, const PreviewStyle& style);

}  // namespace strain
