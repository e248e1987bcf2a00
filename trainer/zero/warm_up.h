// NCCL connects each algorithm and each peer when an operation first needs it, and the operation's size
// decides the algorithm. It takes the connection's buffers straight from the GPU, where ATen's cache may have
// left no room by then. So a run issues each of its operations once, before it measures or fills the GPU's
// memory.
//
// Every rank must call these. They do nothing on the host or for one rank, and they leave ATen's cache empty.
#pragma once

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/job.h"
#include "trainer/zero/plan.h"

namespace strain {

// Warms up the all-reduces of losses, norms and scores. Evaluating an unsharded model needs nothing else.
void warm_up_sums(Job& job, Device& device, Communicator& communicator);

// Warms up every collective that training with this plan uses, including its evaluations and the saving of
// the model.
void warm_up_collectives(Job& job, Device& device, Communicator& communicator, const Plan& plan,
                         const Settings& settings);

}  // namespace strain
