#pragma once

#include "trainer/pretrained/pretrained.h"
#include "trainer/zero/inference.h"

namespace strain {

// A pretrained model's weights, whole on this rank's device, for the commands that do not train.
class InferenceModel {
 public:
  // Loads the weights, and involves no other rank. The arguments must outlive it.
  InferenceModel(const Pretrained& pretrained, DType precision, Device& device, Communicator& communicator)
      : plan_(plan_inference(pretrained.model.units, precision, device)),
        parameters_(pretrained.model.units, plan_, device, /*shard=*/0, pretrained.weights),
        inference_(pretrained.model, parameters_, device, communicator) {}

  InferenceModel(const InferenceModel&) = delete;
  InferenceModel& operator=(const InferenceModel&) = delete;

  Inference& inference() { return inference_; }

 private:
  Plan plan_;
  Parameters parameters_;
  Inference inference_;
};

}  // namespace strain
