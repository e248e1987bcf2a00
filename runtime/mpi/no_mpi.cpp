#include "runtime/error.h"
#include "runtime/job.h"
#include "runtime/mpi/mpi_communicator.h"

namespace strain {

std::unique_ptr<Communicator> connect_mpi(Job& job, std::vector<int>) {
  job.together([] {
    throw Error(
        "several ranks on CPUs need MPI, and this strain was built without it. Start one task, or build it "
        "with -DSTRAIN_MPI=ON.");
  });
  return nullptr;
}

}  // namespace strain
