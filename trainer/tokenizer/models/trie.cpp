#include "trainer/tokenizer/models/trie.h"

#include <bit>

namespace strain::text {

Trie::Trie(std::span<const std::string> keys) {
  // Keys share most of their edges, so one slot per key byte keeps the table sparse.
  size_t bytes = 0;
  for (const std::string& key : keys) bytes += key.size();
  edges_.resize(std::bit_ceil(bytes + bytes / 64 + 256));
  mask_ = edges_.size() - 1;
  for (int32_t index = 0; index < std::ssize(keys); ++index) {
    uint32_t node = kRoot;
    for (const char byte : keys[index]) {
      const uint32_t slot = slot_of(node, byte);
      edges_[slot].parent = node;
      edges_[slot].byte = byte;
      node = slot;
    }
    if (node != kRoot) edges_[node].key = index;
  }
}

std::optional<int32_t> Trie::find(std::string_view key) const {
  std::optional<int32_t> found;
  for_prefixes(key, [&](size_t length, int32_t index) {
    if (length == key.size()) found = index;
  });
  return found;
}

}  // namespace strain::text
