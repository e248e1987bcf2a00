#include "runtime/error.h"
#include "runtime/nccl/nccl_communicator.h"

namespace strain {

std::unique_ptr<Communicator> connect_nccl(Job&, std::vector<int>, int) {
  throw Error("this strain was built without CUDA.");
}

}  // namespace strain
