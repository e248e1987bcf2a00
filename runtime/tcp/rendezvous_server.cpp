#include "runtime/tcp/rendezvous_server.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <charconv>
#include <list>
#include <memory>
#include <vector>

#include "runtime/tcp/handshake.h"

namespace strain::tcp {
namespace {

constexpr size_t kMaxUnauthenticated = 64;

class RendezvousServer {
 public:
  RendezvousServer(Socket listener, std::string job_name, std::string secret, int size)
      : listener_(std::move(listener)),
        job_name_(std::move(job_name)),
        secret_(std::move(secret)),
        ranks_(size) {}

  void serve(const std::stop_token& stop) {
    while (!stop.stop_requested() && !ranks_.front().left) {
      std::vector<pollfd> watched{{listener_.descriptor(), POLLIN}};
      for (const Peer& peer : peers_) watched.push_back({peer.connection.descriptor(), POLLIN});
      if (poll(watched.data(), watched.size(), 1000) <= 0) continue;
      auto peer = peers_.begin();
      for (size_t i = 1; i < watched.size(); ++i) {
        peer = watched[i].revents == 0 || serve_peer(*peer) ? std::next(peer) : drop(peer);
      }
      if (watched.front().revents != 0 && listener_.descriptor() >= 0) accept_one();
      finish_exchange();
    }
  }

 private:
  struct RankState {
    const Connection* connection = nullptr;
    bool left = false;
    std::optional<std::string> value;  // its framed part of the current exchange

    bool is_expected() const { return connection == nullptr && !left; }
  };

  struct Peer {
    Connection connection;
    RankState* state = nullptr;  // null until the handshake has succeeded
    Handshake handshake;
  };

  void accept_one() {
    if (auto connection = accept_from(listener_)) peers_.push_back({std::move(*connection)});
    if (peers_.size() > ranks_.size() + kMaxUnauthenticated)
      drop(std::ranges::find(peers_, nullptr, &Peer::state));
  }

  std::list<Peer>::iterator drop(std::list<Peer>::iterator peer) {
    if (peer->state != nullptr) *peer->state = {.left = true};
    return peers_.erase(peer);
  }

  // Handles what the peer has sent. Returns false if its connection must be closed.
  bool serve_peer(Peer& peer) {
    if (!peer.connection.receive(peer.state != nullptr ? kMaxMessageBytes : kMaxHandshakeBytes)) return false;
    while (const auto message = peer.connection.take()) {
      if (peer.state == nullptr) {
        if (!continue_handshake(peer, *message)) return false;
      } else if (message->kind == Message::kValue && message->body.size() <= kMaxMessageBytes) {
        peer.state->value = message->framed();
      } else if (message->kind == Message::kMissingRanks) {
        peer.connection.send(Message{Message::kMissingRanks, absent_ranks()}.framed());
      } else if (message->kind == Message::kAbort) {
        send_to_all(Message{Message::kAbort}.framed());
      } else {
        return false;
      }
    }
    return true;
  }

  bool continue_handshake(Peer& peer, const Message& message) {
    const bool is_hello = peer.handshake.hello.empty();
    if (message.kind != (is_hello ? Message::kHello : Message::kProof)) return false;
    if (is_hello) peer.handshake = {message.body, random_token()};
    RankState* state = state_for(peer.handshake.hello);
    if (state == nullptr) {
      return reject(
          peer,
          "another job's ranks meet at MASTER_ADDR and MASTER_PORT. Choose another port, for example with "
          "srun --deepspeed-port.");
    }
    if (is_hello) {
      peer.connection.send(Message{Message::kChallenge, peer.handshake.challenge}.framed());
      return true;
    }
    if (!peer.handshake.is_proof(message.body, Prover::kRank, secret_)) {
      return reject(peer,
                    "this task's STRAIN_SECRET is not rank 0's. Under strainctl exec, the nodes must share "
                    "your home folder; if they do not, export one STRAIN_SECRET before srun.");
    }
    peer.connection.send(Message{Message::kProof, peer.handshake.proof(Prover::kServer, secret_)}.framed());
    peer.state = state;
    state->connection = &peer.connection;
    if (std::ranges::none_of(ranks_, &RankState::is_expected)) listener_ = Socket();
    return true;
  }

  // Returns null unless `hello` names this job and a rank that has not connected yet.
  RankState* state_for(const std::string& hello) {
    size_t rank = ranks_.size();
    std::from_chars(hello.data(), hello.data() + hello.size(), rank);
    const bool ours = rank < ranks_.size() && hello.starts_with(fmt::format("{} {} ", rank, job_name_));
    return ours && ranks_[rank].is_expected() ? &ranks_[rank] : nullptr;
  }

  static bool reject(const Peer& peer, const char* cause) {
    peer.connection.send(Message{Message::kError, cause}.framed());
    return false;
  }

  std::string absent_ranks() const {
    std::string ranks;
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (!ranks_[rank].value) ranks += fmt::format("{} ", rank);
    }
    return ranks;
  }

  void finish_exchange() {
    const auto waits = [](const RankState& state) { return state.value.has_value(); };
    const auto gone = std::ranges::find_if(ranks_, &RankState::left);
    std::string answer;
    if (std::ranges::all_of(ranks_, waits)) {
      for (const RankState& state : ranks_) answer += state.value.value_or("");
    } else if (gone != ranks_.end() && std::ranges::any_of(ranks_, waits)) {
      answer =
          Message{Message::kError, fmt::format("rank {} has ended early.", gone - ranks_.begin())}.framed();
    } else {
      return;
    }
    for (RankState& state : ranks_) state.value.reset();
    send_to_all(answer);
  }

  // Rank 0 gets the message last, because it may exit on receiving it, and that would end this thread.
  void send_to_all(const std::string& frames) const {
    std::for_each(ranks_.rbegin(), ranks_.rend(), [&](const RankState& state) {
      if (state.connection != nullptr) state.connection->send(frames);
    });
  }

  Socket listener_;
  std::string job_name_;
  std::string secret_;
  std::vector<RankState> ranks_;  // by rank
  std::list<Peer> peers_;         // oldest first
};

}  // namespace

std::jthread start_rendezvous_server(Socket listener, std::string job_name, std::string secret, int size) {
  raise_open_file_limit(size);
  auto server =
      std::make_unique<RendezvousServer>(std::move(listener), std::move(job_name), std::move(secret), size);
  return std::jthread([server = std::move(server)](const std::stop_token& stop) mutable {
    server->serve(stop);
    server.reset();
  });
}

}  // namespace strain::tcp
