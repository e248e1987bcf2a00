// Counts the FLOPs of training on examples.
#pragma once

#include "trainer/data/sampler.h"
#include "trainer/models/dimensions.h"

namespace strain {

struct Batch;

// If ranks share the batch, this is the sum over them.
double batch_flops(const Dimensions& model, const Batch& batch);

// Returns the cost by which a step's examples are dealt to the ranks. Whatever replays that must use it too.
// It estimates an example's FLOPs without reading its tokens. The arguments must outlive the result.
ExampleCost example_flops(const Dimensions& model, const Dataset& data);

}  // namespace strain
