// The names that have a meaning in an output folder.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/report/results.h"

namespace strain {

inline constexpr const char* kMetricsLog = "metrics.jsonl";
inline constexpr const char* kEvaluationLog = "eval.jsonl";
inline constexpr const char* kStartsLog = "runs.jsonl";

inline constexpr std::array kResultFiles{kTrainResults, kEvaluationResults, kAllResults};

// Whether transformers or strain would read weights from a file of this name.
bool is_weights_file(std::string_view name);

// Whether they would read it as any part of a model: weights, configuration or tokenizer.
bool is_model_file(std::string_view name);

// A log is any other file that a run writes: metrics, results and what its monitors keep.
bool is_log_name(std::string_view name);

// Whether the file has a log's name, and begins as strain begins that log.
bool reads_as_log(const std::filesystem::path& file);

}  // namespace strain
