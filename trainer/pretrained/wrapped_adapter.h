// LoRA on a multimodal wrapper. strain adapts only the text model, while PEFT looks for modules in all of the
// wrapper, whose vision tower has many of the same names.
#pragma once

#include <optional>

#include "trainer/pretrained/adapter.h"

namespace strain {

// Lets `model` take an adapter that also has tensors outside the text model, and returns a note if it has.
// They cannot change what the model does with text. A run that `trains` would lose them, so it refuses those
// that have learned something.
std::optional<std::string> pass_over_other_modules(const StoredAdapter& stored, bool trains, Model& model);

// Makes PEFT choose the modules that strain has chosen, and none outside the text model.
void confine_to_text_model(AttachedAdapter& adapter);

}  // namespace strain
