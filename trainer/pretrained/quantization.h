// Decides which of a model's matrices are held in 4 bits.
#pragma once

#include "trainer/config/flags.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/models/fields.h"
#include "trainer/models/model.h"

namespace strain {

// What the "quantization_config" of a model's configuration says.
struct RecordedQuantization {
  Quantization quantization;
  std::vector<std::string> skipped_modules;
  bool of_adapter = false;  // it only tells how an adapter's base model was held in training
};

// Removes the "quantization_config" from a configuration that was read from `file`, and returns it if it is
// for the 4 bits of bitsandbytes. Throws for any other method but MXFP4.
std::optional<RecordedQuantization> take_quantization(Fields& config, const std::filesystem::path& file);

// Adds a "quantization_config" if the model has 4-bit matrices.
void record_quantization(const Model& model, Fields& config);

// Freezes the linear layers that transformers would quantize and the experts, and marks them as 4-bit. A
// folder that is already quantized overrides the flags, and the flags override an adapter's record. Call this
// after attaching any adapter, since a layer that trains with it stays as it is. `weights` may be null.
// Returns notes for the user.
std::vector<std::string> quantize_layers(Model& model, const ModelFlags& flags,
                                         const std::optional<RecordedQuantization>& recorded,
                                         const TensorReader* weights);

// Returns how the model's first 4-bit matrix is held, if it has one.
std::optional<Quantization> quantization_of(const Model& model);

}  // namespace strain
