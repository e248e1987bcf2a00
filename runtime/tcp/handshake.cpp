#include "runtime/tcp/handshake.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <poll.h>

#include <array>
#include <random>

#include "runtime/error.h"

namespace strain::tcp {
namespace {

[[noreturn]] void fail_with_wrong_server() {
  throw Error(
      "rank 0 has ended early, or another program listens on MASTER_PORT. If so, choose another port, for "
      "example with srun --deepspeed-port.");
}

std::string await_answer(Connection& connection, Message::Kind kind, std::chrono::milliseconds timeout) {
  const auto timeout_ms = static_cast<int>(timeout.count());
  while (true) {
    if (const auto message = connection.take()) {
      if (message->kind == Message::kError) throw Error("{}", message->body);
      if (message->kind != kind) fail_with_wrong_server();
      return message->body;
    }
    pollfd readable{connection.descriptor(), POLLIN};
    if (poll(&readable, 1, timeout_ms) == 0) fail_with_wrong_server();
    if (readable.revents != 0 && !connection.receive(kMaxHandshakeBytes)) fail_with_wrong_server();
  }
}

}  // namespace

std::string Handshake::proof(Prover prover, const std::string& secret) const {
  const std::string text =
      fmt::format("{}\n{}\n{}", prover == Prover::kRank ? "rank" : "server", hello, challenge);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), &size);
  return {digest.begin(), digest.begin() + size};
}

bool Handshake::is_proof(const std::string& given, Prover prover, const std::string& secret) const {
  const std::string right = proof(prover, secret);  // empty if OpenSSL has failed
  return !right.empty() && given.size() == right.size() &&
         CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Connection handshake_with_server(Socket socket, const std::string& introduction, const std::string& secret,
                                 std::chrono::milliseconds timeout) {
  Connection connection(std::move(socket));
  Handshake handshake{.hello = introduction + " " + random_token()};
  connection.send(Message{Message::kHello, handshake.hello}.framed());
  handshake.challenge = await_answer(connection, Message::kChallenge, timeout);
  connection.send(Message{Message::kProof, handshake.proof(Prover::kRank, secret)}.framed());
  if (!handshake.is_proof(await_answer(connection, Message::kProof, timeout), Prover::kServer, secret))
    fail_with_wrong_server();
  return connection;
}

}  // namespace strain::tcp
