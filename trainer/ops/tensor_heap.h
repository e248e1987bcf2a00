#pragma once

namespace strain {

// Sets up the allocators so that a run on the CPU keeps a steady size. LibTorch then takes large CPU tensors
// from a separate heap, which uses huge pages and never shrinks, and malloc returns its other large blocks to
// the kernel when they are freed.
//
// malloc is a poor home for tensors. If it unmaps them, every step faults all its activations in again. If it
// keeps them, small long-lived objects fragment the free space, and the process grows for as long as it
// trains.
void use_tensor_heap();

}  // namespace strain
