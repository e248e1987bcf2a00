// Checks whether NCCL can use a node's fast network. When it cannot, NCCL silently falls back to TCP.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace strain::fabric {

// RCCL is AMD's port of NCCL. It has the same settings, but its plugins have different file names.
enum class Library { kNccl, kRccl };

// Returns the library that matches the loaded GPU driver, or nothing if no GPU driver is loaded.
std::optional<Library> library_for_gpus(const std::filesystem::path& root);

struct Finding {
  std::string network;  // "Slingshot", "EFA", or "RDMA" for InfiniBand and RoCE
  std::string warning;  // the cause and the remedy, on one line; empty if nothing is in the way
};

// Looks at /sys, /dev and /etc under `root`, and at this process's environment and library path. It loads the
// network plugin that NCCL would load. Returns nothing for a node that has only Ethernet.
std::optional<Finding> inspect(const std::filesystem::path& root, Library library = Library::kNccl);

}  // namespace strain::fabric
