#include "runtime/tcp/hub.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <charconv>
#include <list>
#include <vector>

namespace strain::tcp {
namespace {

constexpr size_t kMostHelloBytes = 256;
constexpr size_t kMostStrangers = 64;

class Hub {
 public:
  Hub(Socket listener, std::string job_name, int size)
      : listener_(std::move(listener)), job_name_(std::move(job_name)), seats_(size) {}

  void serve(const std::stop_token& stop) {
    while (!stop.stop_requested() && !seats_.front().left) {
      std::vector<pollfd> watched{{listener_.descriptor(), POLLIN}};
      for (const Peer& peer : peers_) watched.push_back({peer.connection.descriptor(), POLLIN});
      if (poll(watched.data(), watched.size(), 1000) <= 0) continue;
      auto peer = peers_.begin();
      for (size_t i = 1; i < watched.size(); ++i) {
        peer = watched[i].revents == 0 || hear(*peer) ? std::next(peer) : drop(peer);
      }
      if (watched.front().revents != 0 && listener_.descriptor() >= 0) accept_one();
      finish_exchange();
    }
  }

 private:
  struct Seat {
    const Connection* connection = nullptr;
    bool left = false;
    std::optional<std::string> value;  // framed
  };

  struct Peer {
    Connection connection;
    Seat* seat = nullptr;  // none for a stranger
  };

  void accept_one() {
    if (auto connection = accept_from(listener_)) peers_.push_back({std::move(*connection)});
    if (peers_.size() > seats_.size() + kMostStrangers) drop(std::ranges::find(peers_, nullptr, &Peer::seat));
  }

  std::list<Peer>::iterator drop(std::list<Peer>::iterator peer) {
    if (peer->seat != nullptr) *peer->seat = {.left = true};
    return peers_.erase(peer);
  }

  // False if the peer is to be dropped.
  bool hear(Peer& peer) {
    if (!peer.connection.receive(peer.seat != nullptr ? kMostMessageBytes : kMostHelloBytes)) return false;
    while (const auto message = peer.connection.take()) {
      if (peer.seat == nullptr) {
        if (message->kind != Message::kHello || !admit(peer, message->body)) return false;
      } else if (message->kind == Message::kValue && message->body.size() <= kMostMessageBytes) {
        peer.seat->value = message->framed();
      } else if (message->kind == Message::kWho) {
        peer.connection.send(Message{Message::kWho, absent_ranks()}.framed());
      } else if (message->kind == Message::kAbort) {
        tell_all(Message{Message::kAbort}.framed());
      } else {
        return false;
      }
    }
    return true;
  }

  bool admit(Peer& peer, const std::string& hello) {
    const auto vacant = [](const Seat& seat) { return seat.connection == nullptr && !seat.left; };
    size_t rank = seats_.size();
    std::from_chars(hello.data(), hello.data() + hello.size(), rank);
    if (rank >= seats_.size() || hello != fmt::format("{} {}", rank, job_name_) || !vacant(seats_[rank])) {
      peer.connection.send(Message{Message::kFault,
                                   "another job's ranks meet at MASTER_ADDR and MASTER_PORT. Choose another "
                                   "port, as with srun --deepspeed-port."}
                               .framed());
      return false;
    }
    peer.seat = &seats_[rank];
    peer.seat->connection = &peer.connection;
    if (std::ranges::none_of(seats_, vacant)) listener_ = Socket();
    return true;
  }

  std::string absent_ranks() const {
    std::string ranks;
    for (size_t rank = 0; rank < seats_.size(); ++rank) {
      if (!seats_[rank].value) ranks += fmt::format("{} ", rank);
    }
    return ranks;
  }

  void finish_exchange() {
    const auto waits = [](const Seat& seat) { return seat.value.has_value(); };
    const auto gone = std::ranges::find_if(seats_, &Seat::left);
    std::string answer;
    if (std::ranges::all_of(seats_, waits)) {
      for (const Seat& seat : seats_) answer += seat.value.value_or("");
    } else if (gone != seats_.end() && std::ranges::any_of(seats_, waits)) {
      answer =
          Message{Message::kFault, fmt::format("rank {} has ended early.", gone - seats_.begin())}.framed();
    } else {
      return;
    }
    for (Seat& seat : seats_) seat.value.reset();
    tell_all(answer);
  }

  // Rank 0 hears last, since this thread ends with its process.
  void tell_all(const std::string& frames) const {
    std::for_each(seats_.rbegin(), seats_.rend(), [&](const Seat& seat) {
      if (seat.connection != nullptr) seat.connection->send(frames);
    });
  }

  Socket listener_;
  std::string job_name_;
  std::vector<Seat> seats_;  // by rank
  std::list<Peer> peers_;    // oldest first
};

}  // namespace

std::jthread start_hub(Socket listener, std::string job_name, int size) {
  make_room_for_sockets(size);
  return std::jthread(
      [listener = std::move(listener), job_name = std::move(job_name),
       size](const std::stop_token& stop) mutable { Hub(std::move(listener), job_name, size).serve(stop); });
}

}  // namespace strain::tcp
