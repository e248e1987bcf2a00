#include "tests/gpu/stand_in/computing/links.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

namespace stand_in {
namespace {

using Text = std::array<char, 72>;

// A rank sends this when it joins.
struct Member {
  int rank, ranks;
  sockaddr_in address;
  Text host;
};

// Waits for all ranks, and sends each the list of them. If they disagree on the size, or two claim one rank,
// it closes the connections instead.
void introduce(const Socket& listener) try {
  std::vector<Member> members;
  std::map<int, Socket> joined;
  do {
    Socket connection = listener.accept();
    Member member{};
    connection.read(&member, sizeof member);
    if (members.empty()) members.resize(member.ranks);
    if (member.ranks != std::ssize(members) || joined.contains(member.rank)) return;
    members.at(member.rank) = member;
    joined[member.rank] = std::move(connection);
  } while (joined.size() < members.size());
  for (const auto& [rank, connection] : joined)
    connection.write(members.data(), std::span(members).size_bytes());
} catch (const NcclFailure&) {
  // The other ranks find their connections closed.
}

Text text_of(const std::string& name) {
  Text text{};
  name.copy(text.data(), text.size() - 1);
  return text;
}

}  // namespace

ncclUniqueId Links::new_id() {
  Socket listener = Socket::listen();
  const sockaddr_in address = listener.address();
  std::thread(introduce, std::move(listener)).detach();
  ncclUniqueId id{};
  std::memcpy(id.internal, &address, sizeof address);
  return id;
}

Links::Links(const ncclUniqueId& id, int rank, int ranks) : rank_(rank), from_(ranks) {
  sockaddr_in introducer{};
  std::memcpy(&introducer, id.internal, sizeof introducer);
  const Socket listener = Socket::listen(), introduction = Socket::connect(introducer);
  Member self{rank, ranks, listener.address()};
  gethostname(self.host.data(), self.host.size() - 1);
  introduction.write(&self, sizeof self);
  std::vector<Member> members(ranks);
  introduction.read(members.data(), std::span(members).size_bytes());

  for (const Member& member : members) {
    nodes_.push_back(std::ranges::find(members, member.host, &Member::host)->rank);
    to_.push_back(Socket::connect(member.address));
    to_.back().write(&rank, sizeof rank);
  }
  for (int accepted = 0; accepted < ranks; ++accepted) {
    Socket connection = listener.accept();
    int peer = 0;
    connection.read(&peer, sizeof peer);
    from_.at(peer) = std::move(connection);
  }
}

void Links::move(std::span<const Transfer> sends, std::span<const Transfer> receives) const {
  std::mutex mutex;
  std::optional<NcclFailure> cause;
  std::vector<std::jthread> threads;
  const auto start = [&](std::span<const Transfer> transfers, auto move_one) {
    std::map<int, std::vector<Transfer>> by_peer;
    for (const Transfer& transfer : transfers) by_peer[transfer.peer].push_back(transfer);
    for (auto& each : by_peer) {
      threads.emplace_back([&, move_one, queue = std::move(each.second)] {
        try {
          for (const Transfer& transfer : queue) (this->*move_one)(transfer);
        } catch (const NcclFailure& failure) {
          const std::scoped_lock lock(mutex);
          if (!cause || cause->status == ncclRemoteError) cause = failure;
          shut_down();
        }
      });
    }
  };
  start(sends, &Links::send);
  start(receives, &Links::receive);
  threads.clear();
  if (cause) throw NcclFailure(*cause);
}

void Links::shut_down() const {
  for (const Socket& socket : to_) socket.shut_down();
  for (const Socket& socket : from_) socket.shut_down();
}

// The receiver first sends the name of its operation, so that the sender can check that they agree.
void Links::receive(const Transfer& transfer) const {
  const Text name = text_of(transfer.name);
  from_[transfer.peer].write(&name, sizeof name);
  from_[transfer.peer].read(transfer.bytes.data(), transfer.bytes.size());
}

void Links::send(const Transfer& transfer) const {
  Text asked{};
  to_[transfer.peer].read(&asked, sizeof asked);
  if (asked != text_of(transfer.name)) {
    throw NcclFailure{ncclInvalidUsage, "The ranks disagree: rank " + std::to_string(rank_) + " has issued " +
                                            transfer.name + ", and rank " + std::to_string(transfer.peer) +
                                            " " + asked.data() + "."};
  }
  to_[transfer.peer].write(transfer.bytes.data(), transfer.bytes.size());
}

}  // namespace stand_in
