// The file names that have a meaning in an output folder.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/checkpoint/manifest.h"
#include "trainer/report/results.h"

namespace strain {

inline constexpr const char* kMetricsLog = "metrics.jsonl";
inline constexpr const char* kEvaluationLog = "eval.jsonl";
inline constexpr const char* kStartsLog = "runs.jsonl";

inline constexpr std::array kResultFiles{kTrainResults, kEvaluationResults, kAllResults};

// A run ends by writing one file of weights: a whole model's, or an adapter's.
const char* final_weights_name(const ModelAssets& model_assets);
bool is_final_weights(std::string_view name);
bool holds_final_weights(const std::filesystem::path& folder);

// Returns whether transformers or strain would read weights from a file of this name.
bool is_weights_file(std::string_view name);

// Returns whether either would read the file as part of a model: its weights, configuration or tokenizer.
bool is_model_file(std::string_view name);

// A log is any file that a run writes apart from the model: metrics, results and the monitors' files.
bool is_log_name(std::string_view name);

// Returns whether the file has a log's name, and starts the way strain starts that log.
bool reads_as_log(const std::filesystem::path& file);

}  // namespace strain
