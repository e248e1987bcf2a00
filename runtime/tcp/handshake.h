// In the handshake, a rank and the rendezvous server prove to each other that they have the step's secret.
// The secret itself never crosses the network.
//
//   rank: kHello "RANK JOB_NAME NONCE"   server: kChallenge NONCE   rank: kProof HMAC   server: kProof HMAC
//
// The server must prove itself too, since another user's program may have taken the port first.
#pragma once

#include <chrono>
#include <string>

#include "runtime/tcp/connection.h"

namespace strain::tcp {

inline constexpr size_t kMaxHandshakeBytes = 512;

enum class Prover { kRank, kServer };

// Holds the two messages of one handshake from which both sides compute their proofs.
struct Handshake {
  std::string hello;
  std::string challenge;

  std::string proof(Prover prover, const std::string& secret) const;
  bool is_proof(const std::string& given, Prover prover, const std::string& secret) const;
};

// Returns 32 random hexadecimal digits.
std::string random_token();

// Runs the rank's side of the handshake. `introduction` is "RANK JOB_NAME". Throws if the server rejects the
// rank, or if the other side is not this job's server.
Connection handshake_with_server(Socket socket, const std::string& introduction, const std::string& secret,
                                 std::chrono::milliseconds timeout);

}  // namespace strain::tcp
