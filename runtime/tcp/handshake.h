// How a rank and the hub show each other that they have the step's secret, which never crosses the network.
//
//   rank: kHello "RANK JOB_NAME NONCE"    hub: kChallenge NONCE    rank: kProof HMAC    hub: kProof HMAC
//
// The hub proves itself too, since another user may have taken the port first.
#pragma once

#include <chrono>
#include <string>

#include "runtime/tcp/connection.h"

namespace strain::tcp {

inline constexpr size_t kMaxHandshakeBytes = 512;

enum class Prover { kRank, kServer };

// One attempt to join, as both sides see it.
struct Handshake {
  std::string hello;
  std::string challenge;

  std::string proof(Prover prover, const std::string& secret) const;
  bool is_proof(const std::string& given, Prover prover, const std::string& secret) const;
};

// 32 random hexadecimal digits.
std::string random_token();

// The rank's side. `introduction` is "RANK JOB_NAME". Throws if it is turned away, or the other side is no
// hub.
Connection handshake_with_server(Socket socket, const std::string& introduction, const std::string& secret,
                                 std::chrono::milliseconds timeout);

}  // namespace strain::tcp
