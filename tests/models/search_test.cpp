#include "trainer/generate/search.h"

#include <cmath>

#include "tests/support/catch.h"
#include "trainer/models/fields.h"

namespace strain::test {

TEST_CASE("Sampling draws each token as often as temperature, top-k, top-p and min-p say") {
  struct Case {
    Decoding decoding;
    std::array<double, 4> weights;
  };
  const Case given = GENERATE(Case{{}, {1, 4, 2, 3}}, Case{{.temperature = 0.5}, {1, 16, 4, 9}},
                              Case{{.top_k = 2}, {0, 4, 0, 3}}, Case{{.top_p = 0.75}, {0, 4, 2, 3}},
                              Case{{.top_p = 0}, {0, 1, 0, 0}}, Case{{.min_p = 0.6}, {0, 4, 0, 3}},
                              Case{{.temperature = 1e-300}, {0, 1, 0, 0}});
  Decoding decoding = given.decoding;
  decoding.do_sample = true;
  constexpr int kDraws = 10'000;
  std::array<double, 4> shares{};
  for (int key = 0; key < kDraws; ++key) {
    Search search(decoding, {0}, 1, key);
    std::array logits{std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
    search.advance(logits);
    shares.at(search.result().at(0)) += 1.0 / kDraws;
  }
  const double total = given.weights[0] + given.weights[1] + given.weights[2] + given.weights[3];
  for (size_t i = 0; i < shares.size(); ++i) {
    CHECK(shares[i] ==
          Approx(given.weights[i] / total).margin(given.weights[i] > 0 ? 0.02 : 0));  // 4 deviations
  }
}

TEST_CASE("Flags win over a task's settings, and those over the model's") {
  Fields config("config.json"), generation("generation_config.json");
  config.set("eos_token_id", "1");
  config.set("num_beams", "7");
  config.set("task_specific_params",
             R"({"summarization": {"num_beams": 4, "max_length": 200, "prefix": "s: "}})");
  generation.set("max_new_tokens", "9");
  generation.set("typical_p", "0.5");
  CHECK(resolve_decoding({}, config, nullptr, 10).num_beams == 7);

  const Decoding own = resolve_decoding({}, config, &generation, 10);
  CHECK((own.num_beams == 1 && own.most.after(5) == 9 && own.end_tokens == std::vector{1}));
  CHECK_THAT(own.notes.at(0), has("typical_p"));
  const Decoding task = resolve_decoding({.num_beams = 2, .task = "summarization"}, config, &generation, 10);
  CHECK((task.num_beams == 2 && task.most.after(1) == 199 && task.prefix == "s: "));
  CHECK_THROWS_WITH(resolve_decoding({.task = "translation"}, config, nullptr, 10),
                    has("It has summarization"));
  generation.set("top_p", "2");
  CHECK_THROWS_WITH(resolve_decoding({}, config, &generation, 10),
                    has("generation_config.json: \"top_p\" is 2"));
}

}  // namespace strain::test
