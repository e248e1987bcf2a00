// The random values that keep other users of a cluster out of a step.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace strain::spank {

// Each is 32 hexadecimal digits. None may appear on a command line or in anything that the controller shows.
struct Secrets {
  std::string node_token;  // lets its holder report a failure, and so end the step
  std::string task_token;  // is in the tasks' variables, which end up in logs, so it can only explain a failure
  std::string rendezvous;  // STRAIN_SECRET, without which the trainer admits no rank

  // Throws Refusal if the kernel gives no random bytes.
  static Secrets generate();

  std::string encoded() const { return node_token + task_token + rendezvous; }
  static std::optional<Secrets> decode(std::string_view text);
};

// Its time does not tell how much of `given` is right.
bool matches_secret(std::string_view given, std::string_view secret);

}  // namespace strain::spank
