#pragma once

namespace strain {

// Makes LibTorch take large CPU tensors from a separate heap, which uses huge pages and never shrinks. From
// then on, malloc's free pages are also returned to the kernel at intervals. Together these keep a long run
// at a steady size.
//
// malloc is a poor home for tensors. If it unmaps them, every step faults all its activations in again. If it
// keeps them, small long-lived objects fragment the free space, and the process grows for as long as it
// trains.
void use_tensor_heap();

}  // namespace strain
