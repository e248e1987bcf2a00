// What must be the same on every rank, and in every start of a run.
#pragma once

#include "trainer/pretrained/pretrained.h"
#include "trainer/run/datasets.h"
#include "trainer/run/start_point.h"

namespace strain {

inline constexpr const char* kStartingWeights = "the starting weights";
inline constexpr const char* kTrainingData = "the training data";
inline constexpr const char* kPrecision = "precision";

// Those that the maths depends on, in two parts.
std::vector<Fact> facts_of_inputs(const TrainFlags& flags, const Pretrained& pretrained, const Datasets& data,
                                  const Origin& origin);
std::vector<Fact> facts_of_settings(const Settings& settings, int64_t total_steps);

// Those that only the ranks of one job must share: what decides the calls that they make together.
std::vector<Fact> facts_of_launch(const TrainFlags& flags);
std::vector<Fact> facts_of_work(const Settings& settings, const Datasets& data);

std::vector<Fact> joined(std::vector<Fact> first, const std::vector<Fact>& second);

// Both values are for people.
struct Difference {
  std::string name, first, second;
};

// Facts that have no bearing on the maths are passed over.
std::vector<Difference> differences(std::span<const Fact> first, std::span<const Fact> second);

// Fails the job, naming two ranks that differ and how. Every rank must call it.
void check_agreement(Job& job, std::span<const Fact> mine);

}  // namespace strain
