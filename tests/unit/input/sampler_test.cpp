#include "trainer/data/sampler.h"

#include <map>
#include <numeric>
#include <random>
#include <set>

#include "tests/support/catch.h"

namespace strain::test {
namespace {

using Records = std::vector<int64_t>;

Records first_records(int64_t count) {
  Records records(count);
  std::iota(records.begin(), records.end(), 0);
  return records;
}

TEST_CASE("without a seed, batches follow the file and the short one is kept") {
  const Sampler sampler(5, std::nullopt);
  CHECK(sampler.records_from(2, 2) == Records{2, 3});
  CHECK(sampler.records_from(4, 2) == Records{4});
  CHECK(sampler.records_from(5, 2) == Records{0, 1});
  CHECK(sampler.records_from(13, INT64_MAX) == Records{3, 4});
}

TEST_CASE("each epoch is its own shuffle, whatever the batch size and the position it starts from") {
  const Sampler sampler(100, 42);
  Records second;
  for (int64_t position = 100; position < 200; position += 30)
    std::ranges::copy(sampler.records_from(position, 30), std::back_inserter(second));
  CHECK(sampler.records_from(0, 100) != second);
  CHECK(sampler.records_from(100, 100) == second);
  CHECK(Sampler(100, 43).records_from(100, 100) != second);
  CHECK(Sampler(100, 42 + (1ULL << 32)).records_from(100, 100) != second);
  CHECK(std::ranges::is_permutation(second, first_records(100)));
}

TEST_CASE("a shuffle of any size is a permutation, and takes no memory") {
  for (const int64_t count : {1, 2, 255, 256, 257, 1024, 1025, 5000}) {
    Records order = Sampler(count, 1).records_from(0, count);
    std::ranges::sort(order);
    CHECK((order == first_records(count)));
  }
  constexpr int64_t kMany = 3'000'000'000'000;
  const Records drawn = Sampler(kMany, 1).records_from(0, 4000);
  CHECK(std::set(drawn.begin(), drawn.end()).size() == 4000);
  CHECK(std::ranges::max(drawn) < kMany);
  const auto in_first_half = std::ranges::count_if(drawn, [](int64_t record) { return record < kMany / 2; });
  CHECK(std::abs(in_first_half - 2000) < 127);  // 4 standard deviations
}

TEST_CASE("every order of three records is about as likely") {
  const Sampler sampler(3, 0);
  std::map<Records, int> counts;
  for (int64_t epoch = 0; epoch < 6000; ++epoch) ++counts[sampler.records_from(3 * epoch, 3)];
  CHECK(counts.size() == 6);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 100);  // 3.5 standard deviations
}

TEST_CASE("each record goes to one rank, and the ranks get about the same number of tokens") {
  std::mt19937 random(0);
  const auto up_to = [&](int limit) { return 1 + static_cast<int>(random() % limit); };
  ExampleList data;
  for (int i = 0; i < 200; ++i) data.append({std::vector<int32_t>(up_to(100)), {0}});
  for (int trial = 0; trial < 300; ++trial) {
    const int ranks = up_to(5);
    const int micro_batches = up_to(4);
    const int size = up_to(8);
    const int room = ranks * micro_batches * size;
    const Records records = first_records(trial % 2 == 0 ? room : up_to(room));
    Records dealt;
    std::vector<size_t> loads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<Records> mine = distribute_examples(data, records, rank, ranks, micro_batches, size);
      REQUIRE(std::ssize(mine) == micro_batches);
      for (const Records& micro_batch : mine) {
        REQUIRE(std::ssize(micro_batch) <= size);
        for (const int64_t record : micro_batch) loads[rank] += data[record].source.size() + 1;
        dealt.insert(dealt.end(), micro_batch.begin(), micro_batch.end());
      }
    }
    REQUIRE(std::ranges::is_permutation(dealt, records));
    REQUIRE(std::ranges::max(loads) - std::ranges::min(loads) <= 101);  // the longest record
  }
  CHECK_THROWS_WITH(distribute_examples(data, first_records(5), 0, 2, 1, 2), has("do not fit"));
}

TEST_CASE("micro-batches that do not fit are split, into the same number of passes on every rank") {
  std::mt19937 random(1);
  const auto up_to = [&](int limit) { return 1 + static_cast<int>(random() % limit); };
  ExampleList data;
  for (int i = 0; i < 200; ++i) data.append({std::vector<int32_t>(up_to(100)), {0}});
  const auto padded_tokens = [&](const Records& batch) {
    int64_t longest = 0;
    for (const int64_t record : batch) longest = std::max(longest, data.extent(record).source);
    return longest * std::ssize(batch);
  };
  int split_steps = 0, whole_steps = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const int ranks = up_to(5), micro_batches = up_to(3), size = up_to(8), limit = up_to(800);
    const Records records = first_records(up_to(ranks * micro_batches * size));
    const BatchFits fits = [&](const BatchShape& shape) {
      return shape.sequences * shape.source.longest <= limit;
    };
    Records dealt;
    std::set<size_t> pass_counts;
    bool all_fit = true, is_unchanged = true;
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<Records> whole = distribute_examples(data, records, rank, ranks, micro_batches, size),
                                 split = distribute_examples(data, records, rank, ranks, micro_batches, size,
                                                             fits);
      for (const Records& batch : whole) all_fit &= padded_tokens(batch) <= limit;
      is_unchanged &= split == whole;
      pass_counts.insert(split.size());
      for (const Records& batch : split) {
        REQUIRE(std::ssize(batch) <= size);
        REQUIRE((batch.size() == 1 || padded_tokens(batch) <= limit));
        dealt.insert(dealt.end(), batch.begin(), batch.end());
      }
    }
    REQUIRE(pass_counts.size() == 1);
    REQUIRE(std::ranges::is_permutation(dealt, records));
    if (all_fit) REQUIRE(is_unchanged);
    ++(is_unchanged ? whole_steps : split_steps);
  }
  CHECK(std::min(split_steps, whole_steps) > 50);
}

TEST_CASE("records are dealt by the cost that is given, and `fits` sees just the micro-batches that result") {
  ExampleList data;
  for (const int length : {10, 10, 1, 1}) data.append({std::vector<int32_t>(length)});
  const ExampleCost cost = [](int64_t record, const BatchShape&) {
    return std::array{6, 4, 9, 1}.at(record);
  };
  std::multiset<int64_t> seen;
  const BatchFits fits = [&](const BatchShape& shape) { return seen.insert(shape.tokens()), true; };
  CHECK(distribute_examples(data, first_records(4), 0, 2, 1, 2, fits, cost) == std::vector<Records>{{2, 3}});
  CHECK(seen == std::multiset<int64_t>{2, 20});
  CHECK(distribute_examples(data, first_records(4), 1, 2, 1, 2, {}, cost) == std::vector<Records>{{0, 1}});
}

TEST_CASE("a packed record has the shape of its sequences") {
  ExampleList data;
  data.append({.source = std::vector<int32_t>(12), .lengths = {2, 9, 1}});
  data.append({.source = std::vector<int32_t>(5)});
  CHECK(data.length_stats().packed);
  CHECK(data.shape(0) + data.shape(1) == BatchShape{.sequences = 4, .source = {17, 9}, .padded = true});
  CHECK(data.shape(1) + data.shape(1) == BatchShape::of(2, 5));
}

}  // namespace
}  // namespace strain::test
