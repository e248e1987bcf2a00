// The random values that keep other users of a cluster out of a step.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace strain::spank {

// Each secret is 32 hexadecimal digits. None may appear on a command line or in anything that the controller
// shows.
//
// The task token is separate from the node token because it is in the tasks' environment, which often ends up
// in logs.
struct Secrets {
  std::string node_token;  // lets its holder report a failure, and so end the step
  std::string task_token;  // only lets its holder explain a failure
  std::string rendezvous;  // STRAIN_SECRET, without which the trainer admits no rank

  // Throws Refusal if the kernel gives no random bytes.
  static Secrets generate();

  std::string encoded() const { return node_token + task_token + rendezvous; }
  static std::optional<Secrets> decode(std::string_view text);
};

// Compares in constant time, so that the time taken does not reveal how much of `given` is right.
bool matches_secret(std::string_view given, std::string_view secret);

}  // namespace strain::spank
