#include "trainer/data/balance.h"

#include <numeric>
#include <random>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/models/example_flops.h"
#include "trainer/models/families.h"

namespace strain::test {
namespace {

double slowest_lists(const std::vector<WorkRound>& rounds) {
  double total = 0;
  for (const WorkRound& round : rounds) total += std::ranges::max(round, {}, &WorkList::cost).cost;
  return total;
}

TEST_CASE("swaps find an even division that giving each piece to the idlest rank misses") {
  // That would make 8 + 5 + 4 and 7 + 6 + 2.
  CHECK(slowest_lists(balanced_rounds(std::vector<double>{8, 7, 6, 5, 4, 2}, 2, 3)) == 16);
}

TEST_CASE("an outlier shares its micro-batch with the cheapest pieces, while the other ranks do the most") {
  // The first round has 21 + 1 + 1 and 7 + 7 + 7, and the second twice 7 + 7 + 1.
  CHECK(slowest_lists(balanced_rounds(std::vector<double>{21, 7, 7, 7, 7, 7, 7, 7, 1, 1, 1, 1}, 2, 3)) ==
        23 + 15);
}

TEST_CASE("a thousand ranks get every piece once, and the slowest has within 3% of the mean") {
  const int64_t rounds = GENERATE(1, 3);
  std::mt19937 random(0);
  std::vector<double> costs(rounds * 1024 * 8);
  for (double& cost : costs) cost = std::min(std::lognormal_distribution<double>(0, 0.8)(random), 8.0);
  std::ranges::sort(costs, std::greater());
  const std::vector<WorkRound> found = balanced_rounds(costs, 1024, 8);
  std::vector<int> uses(costs.size());
  for (const WorkRound& round : found) {
    for (const WorkList& list : round) {
      double cost = 0;
      for (const int64_t piece : list.pieces) cost += costs[piece], ++uses[piece];
      REQUIRE((list.pieces.size() == 8 && list.cost == Approx(cost)));
    }
  }
  CHECK(std::ranges::count(uses, 1) == std::ssize(costs));
  CHECK(slowest_lists(found) < 1.03 * std::accumulate(costs.begin(), costs.end(), 0.0) / 1024);
}

Dimensions smollm2_dimensions() {
  Fields fields("config.json");
  for (const auto& [key, value] : {std::pair{"model_type", "\"llama\""},
                                   {"hidden_size", "576"},
                                   {"intermediate_size", "1536"},
                                   {"num_hidden_layers", "30"},
                                   {"num_attention_heads", "9"},
                                   {"num_key_value_heads", "3"},
                                   {"vocab_size", "49152"}})
    fields.set(key, value);
  return make_model(fields, {}).dimensions;
}

// Counts the multiply-adds of SmolLM2's forward pass from the example's tokens.
double smollm2_products(const Example& example) {
  constexpr double kPerToken = 30.0 * 576 * (2 * 576 + 2 * 192 + 3 * 1536), kPerLabel = 576.0 * 49152;
  double products =
      kPerLabel * to_real(std::ssize(example.labels) - std::ranges::count(example.labels, kNoLabel));
  for (const int64_t length :
       example.lengths.empty() ? std::vector{std::ssize(example.source)} : example.lengths)
    products += to_real(length) * (kPerToken + 30.0 * 576 * to_real(length));
  return products;
}

TEST_CASE("an example costs its FLOPs, with a pair as two sequences and the head only for its labels") {
  const Dimensions model = smollm2_dimensions();
  ExampleList data;
  data.append({.source = Ids(4000), .labels = Ids(4000)});
  data.append({.source = Ids(4000), .labels = Ids(4000, kNoLabel)});
  data.append({.source = Ids(4000), .labels = Ids(4000), .lengths = {1000, 3000}});
  data.append({.source = Ids(4000), .labels = Ids(4000), .lengths = {1300, 1300, 1300, 100}});
  for (int64_t record = 0; record < data.size(); ++record)
    CHECK(example_flops(model, data)(record, data.shape(record)) ==
          Approx(6 * smollm2_products(data[record])));
}

// Returns the work of each micro-batch's slowest rank over the mean rank's, summed over 30 full steps.
double slowest_over_mean(const Dataset& data, int64_t micro_batches, int64_t size) {
  constexpr int kRanks = 8;
  const Dimensions model = smollm2_dimensions();
  const Sampler sampler(data.size(), 42);
  double slowest = 0, mean = 0;
  for (int64_t epoch = 0; epoch < 30; ++epoch) {
    const std::vector<int64_t> records =
        sampler.records_from(epoch * data.size(), kRanks * micro_batches * size);
    REQUIRE(std::ssize(records) == kRanks * micro_batches * size);
    std::vector<double> most(micro_batches);
    for (int rank = 0; rank < kRanks; ++rank) {
      const auto mine = distribute_examples(data, records, rank, kRanks, micro_batches, size, {},
                                            example_flops(model, data));
      for (int64_t round = 0; round < micro_batches; ++round) {
        double work = 0;
        for (const int64_t record : mine[round]) work += smollm2_products(data.example(record, 0));
        most[round] = std::max(most[round], work);
        mean += work / kRanks;
      }
    }
    slowest += std::accumulate(most.begin(), most.end(), 0.0);
  }
  return slowest / mean;
}

TEST_CASE("on real conversations, the slowest of 8 ranks has within 3% of the mean rank's FLOPs") {
  const std::filesystem::path folder = corpus_dir() / "text/sft";
  Sample chats(kSmol, {&sft_task()});
  for (const char* name :
       {"messages-multiturn.jsonl", "sharegpt-fastchat-dummy.json", "alpaca-style-rasbt.json"}) {
    CAPTURE(name);
    chats.selection.files = {folder / name};
    const auto data = chats.load();
    CHECK(slowest_over_mean(*data, 1, 4) < 1.03);
    CHECK(slowest_over_mean(*data, 1, 8) < 1.01);
    CHECK(slowest_over_mean(*data, 4, 4) < 1.01);
  }
  chats.recipe.packing = true;
  chats.selection.files = {folder / "messages-multiturn.jsonl", folder / "sharegpt-fastchat-dummy.json"};
  CHECK(slowest_over_mean(*chats.load(), 2, 2) < 1.03);
}

}  // namespace
}  // namespace strain::test
