#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strain::text {

// A trie that finds which keys are prefixes of a text. All edges are in one open-addressing hash table, so it
// is quick to build, and a search costs about one probe per byte.
class Trie {
 public:
  // If a key occurs twice, the last index is used. Empty keys never match.
  explicit Trie(std::span<const std::string> keys = {});

  // Calls visit(length, index in `keys`) for each key that `text` starts with, shortest first.
  template <class Visit>
  void for_prefixes(std::string_view text, Visit visit) const {
    uint32_t node = kRoot;
    for (size_t length = 1; length <= text.size(); ++length) {
      node = slot_of(node, text[length - 1]);
      if (edges_[node].parent == kUnused) return;
      if (edges_[node].key >= 0) visit(length, edges_[node].key);
    }
  }

  std::optional<int32_t> find(std::string_view key) const;

 private:
  static constexpr uint32_t kUnused = UINT32_MAX;
  static constexpr uint32_t kRoot = UINT32_MAX - 1;

  // A node is identified by the table slot of the edge that leads to it.
  struct Edge {
    uint32_t parent = kUnused;
    int32_t key = -1;
    char byte = 0;
  };

  // Returns the slot of the edge, or the empty slot where it would be inserted.
  uint32_t slot_of(uint32_t parent, char byte) const {
    uint64_t slot = ((uint64_t{parent} << 8 | uint8_t(byte)) * 0x9E3779B97F4A7C15) >> 32;
    for (;; ++slot) {
      slot &= mask_;
      const Edge& edge = edges_[slot];
      if (edge.parent == kUnused || (edge.parent == parent && edge.byte == byte)) return slot;
    }
  }

  uint64_t mask_;
  std::vector<Edge> edges_;
};

}  // namespace strain::text
