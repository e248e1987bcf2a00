#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/models/mapped_model.h"
#include "trainer/tokenizer/models/model.h"

namespace strain::text {
namespace {

constexpr int32_t kNone = -1;

struct Merge {
  int32_t rank = kNone;
  int32_t id = kNone;  // the id of the merged token
};

// An open-addressing hash table that maps a pair of ids to their merge.
class MergeTable {
 public:
  explicit MergeTable(size_t count = 0) : slots_(std::bit_ceil(2 * count + 1)) {}

  void set(int32_t left, int32_t right, Merge merge) { slots_[slot_of(left, right)] = {left, right, merge}; }
  Merge find(int32_t left, int32_t right) const { return slots_[slot_of(left, right)].merge; }

 private:
  struct Slot {
    int32_t left = kNone;
    int32_t right = kNone;
    Merge merge;
  };

  size_t slot_of(int32_t left, int32_t right) const {
    for (size_t at = ((uint64_t(left) << 24 | uint64_t(right)) * 0x9E3779B97F4A7C15) >> 32;; ++at) {
      at &= slots_.size() - 1;
      if (slots_[at].left == kNone || (slots_[at].left == left && slots_[at].right == right)) return at;
    }
  }

  std::vector<Slot> slots_;
};

// A merge is written as ["a", "b"], or as "a b" in older files.
std::pair<std::string_view, std::string_view> parse_merge(const JsonView& merge) {
  if (!merge.is_text()) return {merge.item(0).text(), merge.item(1).text()};
  const std::string_view text = merge.text();
  if (std::ranges::count(text, ' ') != 1)
    merge.refuse_damaged("the merge " + in_quotes(text) + " is not two tokens");
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

class Bpe final : public MappedModel {
 public:
  explicit Bpe(const JsonView& spec)
      : MappedModel(spec),
        fuses_unknown_(spec["fuse_unk"].flag(false)),
        ignores_merges_(spec["ignore_merges"].flag(false)),
        merges_to_itself_(tokens().size()) {
    if (!spec["dropout"].is_null() && spec["dropout"].number() != 0)
      spec.refuse_unsupported("the setting", "dropout");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!spec[key].is_null() && !spec[key].text().empty()) spec.refuse_unsupported("the BPE setting", key);
    }
    for (int32_t id = 0; id < std::ssize(tokens()); ++id) {
      const Character first = tokens()[id].empty() ? Character{} : first_character(tokens()[id]);
      if (first.bytes == 0 || first.bytes < tokens()[id].size()) continue;
      if (first.code >= character_ids_.size()) character_ids_.resize(first.code + 1, kNone);
      character_ids_[first.code] = id;
    }
    const bool has_bytes = spec["byte_fallback"].flag(false);
    for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
      byte_ids_[byte] = has_bytes ? id_of(fmt::format("<0x{:02X}>", byte)).value_or(kNone) : kNone;
    }
    read_merges(spec["merges"]);
  }

  // Most words are a single token. Once the merges have been seen to produce that token, later calls skip
  // them.
  void encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const std::optional<int32_t> whole = id_of(word);
    if (whole && (ignores_merges_ || merges_to_itself_[*whole].load(std::memory_order_relaxed))) {
      ids.push_back(*whole);
      return;
    }
    const size_t first = ids.size();
    append_character_ids(word, ids);
    ids.resize(first + merge(std::span(ids).subspan(first)));
    if (whole && ids.size() == first + 1 && ids.back() == *whole) {
      merges_to_itself_[*whole].store(true, std::memory_order_relaxed);
    }
  }

 private:
  void read_merges(const JsonView& list) {
    const std::vector<JsonView> entries = list.items();
    merges_ = MergeTable(entries.size());
    const auto known = [&](std::string_view token) {
      const std::optional<int32_t> id = id_of(token);
      if (!id) list.refuse_damaged("a merge needs " + in_quotes(token) + ", which its vocabulary lacks");
      return *id;
    };
    for (int32_t rank = 0; rank < std::ssize(entries); ++rank) {
      if (entries[rank].is_text() && entries[rank].text().starts_with("#version")) continue;
      const auto [left, right] = parse_merge(entries[rank]);
      const int32_t left_id = known(left), right_id = known(right);
      merges_.set(left_id, right_id, {rank, known(std::string(left).append(right))});
    }
  }

  // Appends an id for each character, falling back to byte tokens and then to the unknown token. If the
  // vocabulary has neither, the character is dropped, as in `tokenizers`.
  void append_character_ids(std::string_view word, std::vector<int32_t>& ids) const {
    bool is_unknown_pending = false;
    const auto flush_unknown = [&] {
      if (const std::optional<int32_t> id = unknown_id(); id && is_unknown_pending) ids.push_back(*id);
      is_unknown_pending = false;
    };
    for_characters(word, [&](char32_t code, std::string_view bytes) {
      if (code < character_ids_.size() && character_ids_[code] != kNone) {
        flush_unknown();
        ids.push_back(character_ids_[code]);
      } else if (std::ranges::all_of(bytes, [&](uint8_t byte) { return byte_ids_[byte] != kNone; })) {
        for (const uint8_t byte : bytes) ids.push_back(byte_ids_[byte]);
      } else {
        if (!fuses_unknown_) flush_unknown();
        is_unknown_pending = true;
      }
    });
    flush_unknown();
  }

  // Repeatedly merges the pair with the lowest rank, taking the leftmost on a tie. Returns how many ids
  // remain.
  size_t merge(std::span<int32_t> ids) const {
    struct Link {
      int32_t previous, next;
    };
    struct Candidate {
      uint64_t order;  // the rank in the high 32 bits, and the left token's position in the low ones
      int32_t id;
      bool operator<(const Candidate& other) const { return order > other.order; }
    };
    thread_local std::vector<Link> thread_links;
    thread_local std::vector<Candidate> thread_heap;
    std::vector<Link>& links = thread_links;
    std::vector<Candidate>& heap = thread_heap;
    const auto count = static_cast<int32_t>(ids.size());
    const auto merge_at = [&](int32_t left) {
      const bool has_pair = left != kNone && ids[left] != kNone && links[left].next < count;
      return has_pair ? merges_.find(ids[left], ids[links[left].next]) : Merge{};
    };
    const auto offer = [&](int32_t left) {
      const Merge found = merge_at(left);
      if (found.id == kNone) return;
      heap.push_back({uint64_t(found.rank) << 32 | uint64_t(left), found.id});
      std::push_heap(heap.begin(), heap.end());
    };
    links.resize(count);
    heap.clear();
    for (int32_t at = 0; at < count; ++at) {
      links[at] = {at - 1, at + 1};
      offer(at);
    }
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end());
      const auto left = static_cast<int32_t>(heap.back().order);
      const int32_t id = heap.back().id;
      heap.pop_back();
      if (merge_at(left).id != id) continue;  // an earlier merge has used one of the two tokens
      const int32_t right = links[left].next;
      ids[left] = id;
      ids[right] = kNone;
      links[left].next = links[right].next;
      if (links[left].next < count) links[links[left].next].previous = left;
      offer(links[left].previous);
      offer(left);
    }
    return std::remove(ids.begin(), ids.end(), kNone) - ids.begin();
  }

  bool fuses_unknown_;
  bool ignores_merges_;
  std::vector<int32_t> character_ids_;  // indexed by code point
  std::array<int32_t, 256> byte_ids_{};
  MergeTable merges_;
  mutable std::vector<std::atomic<bool>> merges_to_itself_;  // indexed by id; encode() fills it lazily
};

}  // namespace

std::unique_ptr<Model> make_bpe(const JsonView& spec) { return std::make_unique<Bpe>(spec); }

}  // namespace strain::text
