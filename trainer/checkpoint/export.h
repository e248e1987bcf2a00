#pragma once

#include <filesystem>
#include <optional>

#include "runtime/job.h"
#include "trainer/pretrained/other_weights.h"
#include "trainer/zero/engine.h"

namespace strain {

// Streams the fp32 master weights to a safetensors file under their Hugging Face names, one unit at a time.
// Every rank must call it, and exactly one passes `file`. That rank gets the file's digest, and the others
// wait for its writes with no timeout. A weight that is not finite fails the job and leaves no file.
// That rank's `others` follow the weights in the file.
std::string export_weights(Job& job, Engine& engine, std::span<const UnitSpec> units, const Plan& plan,
                           const std::optional<std::filesystem::path>& file, const OtherWeights& others = {});

}  // namespace strain
