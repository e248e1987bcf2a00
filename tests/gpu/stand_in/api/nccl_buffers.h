// Imitates NCCL's use of device memory. NCCL connects an algorithm or a peer when an operation first needs
// it, and allocates the connection's buffers then. The sizes here are those of NCCL 2.28 on a node with
// NVLink. NCCL's choice of algorithm depends on the hardware, so the rule here only resembles it in that the
// choice changes with the size of the message.
#pragma once

#include <map>
#include <string>

#include "tests/gpu/stand_in/network.h"

namespace stand_in {

class NcclBuffers {
 public:
  // `most_channels` is the communicator's maxCTAs.
  NcclBuffers(const Network& network, int rank, int ranks, int most_channels);
  NcclBuffers(const NcclBuffers&) = delete;
  NcclBuffers& operator=(const NcclBuffers&) = delete;
  ~NcclBuffers();

  // Throws NcclFailure if the device has no room.
  void connect_for(const Operation& operation);

 private:
  void connect_peer(const Operation& message);
  void connect_algorithm(const Operation& collective);
  void allocate_once(const std::string& purpose, size_t bytes);

  const Network& network_;
  int rank_, ranks_, most_channels_;
  int nodes_;
  std::map<std::string, void*> buffers_;  // by purpose
};

}  // namespace stand_in
