#pragma once

namespace strain {

// Has LibTorch take large CPU tensors from a heap of their own, in huge pages, that is never given back.
//
// With malloc, each step either faults all of its activations in again, or, if told to keep them, sees them
// fenced in by small objects that live long, and the process grows for as long as it trains.
void use_tensor_heap();

}  // namespace strain
