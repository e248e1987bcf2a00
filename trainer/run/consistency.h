// Lists and compares the settings that must be the same on every rank, and in every job that continues a run.
#pragma once

#include "trainer/pretrained/pretrained.h"
#include "trainer/run/datasets.h"
#include "trainer/run/start_point.h"

namespace strain {

inline constexpr const char* kStartingWeights = "the starting weights";
inline constexpr const char* kTrainingData = "the training data";
inline constexpr const char* kPrecision = "precision";

// These two return what the results depend on. Checkpoints store them, so their names must never change.
std::vector<ComparedSetting> settings_of_inputs(const TrainFlags& flags, const Pretrained& pretrained,
                                                const Datasets& data, const StartPoint& start_point);
std::vector<ComparedSetting> settings_of_training(const Settings& settings, int64_t total_steps);

// These two return what only the ranks of one job must share, because it decides which collectives they call.
std::vector<ComparedSetting> settings_of_launch(const TrainFlags& flags);
std::vector<ComparedSetting> settings_of_parallelism(const Settings& settings, const OpenChoices& open,
                                                     const Datasets& data);

std::vector<ComparedSetting> joined(std::vector<ComparedSetting> first,
                                    const std::vector<ComparedSetting>& second);

// Some keys of config.json, such as "transformers_version", may change without harm.
bool affects_results(const ComparedSetting& setting);

// A setting that differs, with both values as the user should see them.
struct Difference {
  std::string name, first, second;
};

// Settings that do not affect the results are passed over.
std::vector<Difference> differences(std::span<const ComparedSetting> first,
                                    std::span<const ComparedSetting> second);

// Fails the job if the ranks' settings differ, and names two ranks and one difference. Every rank must call
// it.
void check_ranks_agree(Job& job, std::span<const ComparedSetting> mine);

}  // namespace strain
