#include "trainer/pretrained/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "runtime/error.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/random.h"
#include "trainer/pretrained/stored_form.h"

namespace strain {
namespace {

constexpr const char* kUseMatchingConfig = "Use the config.json that belongs to these weights.";

[[noreturn]] void refuse_missing(const TensorReader& reader, const std::string& name) {
  throw Error("{}: there is no tensor \"{}\", which the model's configuration calls for. {}",
              reader.path().string(), name, kUseMatchingConfig);
}

// Returns the form in which the tensor is stored, and removes all of its names from `unclaimed`. The result
// has no names for an optional tensor that is not stored.
StoredForm claim(const TensorReader& reader, const TensorSpec& tensor, std::optional<int64_t> stored_tokens,
                 std::set<std::string>& unclaimed) {
  const std::string file = reader.path().string();
  const std::vector<StoredForm> forms =
      stored_forms(tensor, [&](const std::string& name) { return unclaimed.contains(name); });
  if (forms.empty()) {
    if (tensor.may_be_absent) return {};
    refuse_missing(reader, saved_form(tensor).names[0]);
  }
  StoredForm form = forms.front();
  if (tensor.by_token) form.shape[0] = stored_tokens.value_or(form.shape[0]);
  for (const std::string& name : form.names) {
    if (unclaimed.erase(name) == 0) refuse_missing(reader, name);
    if (const auto& shape = reader.shapes().at(name); shape != form.shape) {
      throw Error("{}: the tensor \"{}\" has the shape {}, but the model's configuration gives {}. {}", file,
                  name, shape, form.shape, kUseMatchingConfig);
    }
  }
  for (const StoredForm& other : std::span(forms).subspan(1)) {
    if (tensor.experts) {
      throw Error("{}: it has the same experts twice, as \"{}\" and as \"{}\". Save or copy the model again.",
                  file, form.names[0], other.names[0]);
    }
    unclaimed.erase(other.names[0]);
    if (!stored_tensors_differ(reader, form.names[0], other.names[0])) continue;
    throw Error(
        "{}: \"{}\" and \"{}\" are one tied weight in this model, but their stored values differ. Save the "
        "model with only the one that is right, or set \"tie_word_embeddings\" to false.",
        file, form.names[0], other.names[0]);
  }
  return form;
}

// Applies the Box-Muller transform to the key's two halves.
double standard_normal(uint64_t key) {
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(key >> 32) + 1) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<uint32_t>(key) * 0x1p-32);
}

// Draws again until the value lies within the cutoff, if there is one.
double truncated_normal(uint64_t key, double cutoff) {
  double value = standard_normal(key);
  for (uint64_t attempt = 0; cutoff > 0 && std::abs(value) > cutoff; ++attempt)
    value = standard_normal(derive(key, attempt));
  return value;
}

std::vector<float> mean_row(const TensorReader& reader, const std::string& name, int64_t width) {
  const int64_t rows = reader.shapes().at(name)[0], piece_rows = std::max<int64_t>(1, (1 << 18) / width);
  std::vector<double> sums(width);
  std::vector<float> piece;
  for (int64_t first = 0; first < rows; first += piece_rows) {
    piece.resize(std::min(piece_rows, rows - first) * width);
    reader.read(name, first * width, piece);
    for (size_t row = 0; row < piece.size(); row += width) {
      for (int64_t i = 0; i < width; ++i) sums[i] += piece[row + i];
    }
  }
  std::vector<float> mean(width);
  for (int64_t i = 0; i < width; ++i) mean[i] = static_cast<float>(sums[i] / static_cast<double>(rows));
  return mean;
}

// Reads stored tensors. If the vocabulary has grown, the rows past the stored ones are their mean, and only a
// rank that needs such a row reads the whole table for it.
class Source {
 public:
  Source(std::shared_ptr<const TensorReader> reader, std::map<std::string, StoredForm> forms, uint64_t seed)
      : reader_(std::move(reader)), forms_(std::move(forms)), fresh_(random_weights(seed)) {}

  void operator()(const TensorSpec& tensor, int64_t first, std::span<float> values) {
    const StoredForm& form = forms_.at(tensor.name);
    if (form.names.empty()) return fresh_(tensor, first, values);
    const int64_t stored =
        std::clamp(std::ssize(form.names) * numel_of(form.shape) - first, int64_t{0}, std::ssize(values));
    form.read_parts(first, values.first(stored), std::bind_front(&Source::read_finite, this));
    if (stored == std::ssize(values)) return;
    const std::string& name = form.names[0];
    std::vector<float>& mean = means_[name];
    if (mean.empty()) mean = mean_row(*reader_, name, tensor.numel() / tensor.shape[0]);
    for (int64_t i = stored; i < std::ssize(values); ++i) values[i] = mean[(first + i) % std::ssize(mean)];
  }

 private:
  void read_finite(const std::string& name, int64_t first, std::span<float> values) const {
    reader_->read(name, first, values);
    if (all_finite(values)) return;
    throw Error(
        "{}: the tensor \"{}\" has values that are not finite. Use a checkpoint from before its run "
        "diverged, "
        "or copy the model again.",
        reader_->path().string(), name);
  }

  std::shared_ptr<const TensorReader> reader_;
  std::map<std::string, StoredForm> forms_;
  WeightSource fresh_;
  std::map<std::string, std::vector<float>> means_;
};

std::string counted(const std::vector<std::string>& names) {
  return names.size() == 1 ? names[0] : fmt::format("{} and {} more", names[0], names.size() - 1);
}

}  // namespace

// The inner loop has a fixed length and no early exit, so that the compiler vectorizes it.
bool all_finite(std::span<const float> values) {
  constexpr size_t kBlock = 64;
  int bad = 0;
  for (; values.size() >= kBlock && bad == 0; values = values.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; ++i) bad |= std::isfinite(values[i]) ? 0 : 1;
  }
  return bad == 0 && std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

uint64_t key_of_tensor(uint64_t seed, std::string_view name) {
  for (const unsigned char letter : name) seed = derive(seed, letter);
  return seed;
}

WeightSource random_weights(uint64_t seed) {
  return [seed](const TensorSpec& tensor, int64_t first, std::span<float> values) {
    if (!tensor.values.empty()) {
      std::copy_n(tensor.values.begin() + first, values.size(), values.begin());
      return;
    }
    const uint64_t key = key_of_tensor(seed, tensor.name);
    const int64_t width = tensor.numel() / tensor.shape[0], padding = tensor.padding_row.value_or(-1) * width;
    cpu::for_each_chunk(std::ssize(values), 1 << 12, [&](const cpu::Chunk& chunk) {
      for (int64_t i = first + chunk.begin; i < first + chunk.end; ++i) {
        const double drawn = tensor.mean + tensor.deviation * truncated_normal(derive(key, i), tensor.cutoff);
        values[i - first] = i >= padding && i < padding + width ? 0 : static_cast<float>(drawn);
      }
    });
  };
}

StoredWeights stored_weights(std::shared_ptr<const TensorReader> reader, std::span<const UnitSpec> units,
                             const WeightLoadOptions& options) {
  const std::string file = reader->path().string();
  std::set<std::string> unclaimed;
  std::vector<std::string> unused, absent;
  for (const auto& [name, shape] : reader->shapes()) {
    options.unused.contains(name) ? unused.push_back(name) : void(unclaimed.insert(name));
  }
  std::map<std::string, StoredForm> forms;
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors) {
        forms[tensor.name] = claim(*reader, tensor, options.stored_tokens, unclaimed);
        if (forms[tensor.name].names.empty()) absent.push_back(tensor.name);
      }
    }
  }
  if (!unclaimed.empty()) {
    throw Error("{}: the model's configuration has no place for the tensor \"{}\" ({} such in all). {}", file,
                *unclaimed.begin(), unclaimed.size(), kUseMatchingConfig);
  }
  StoredWeights weights{Source(std::move(reader), std::move(forms), options.seed)};
  weights.absent.insert(absent.begin(), absent.end());
  if (!unused.empty())
    weights.notes.push_back(
        fmt::format("stored tensors that the model has no use for are left out: {}", counted(unused)));
  if (!absent.empty())
    weights.notes.push_back(
        fmt::format("tensors that are not stored start as in a new model: {}", counted(absent)));
  return weights;
}

std::optional<int64_t> fewer_stored_tokens(const TensorReader& reader, std::span<const UnitSpec> units) {
  for (const ParamSpec& param : units.front().params) {
    const TensorSpec& table = param.tensors.front();
    if (!table.by_token) continue;
    for (const auto& [name, shape] : reader.shapes()) {
      const bool is_its_name = name == table.name || std::ranges::count(table.aliases, name) > 0;
      if (is_its_name && !shape.empty() && shape[0] > 0 && shape[0] < table.shape[0]) return shape[0];
    }
  }
  return std::nullopt;
}

bool stored_tensors_differ(const TensorReader& reader, const std::string& first, const std::string& second) {
  const auto& shapes = reader.shapes();
  if (!shapes.contains(first) || !shapes.contains(second)) return false;
  if (shapes.at(first) != shapes.at(second)) return true;
  constexpr int64_t kPieceNumel = 1 << 16;
  const int64_t numel = TensorSpec{first, shapes.at(first)}.numel();
  std::vector<float> a, b;
  for (int64_t at = 0; at < numel; at += kPieceNumel) {
    a.resize(std::min(kPieceNumel, numel - at));
    b.resize(a.size());
    reader.read(first, at, a);
    reader.read(second, at, b);
    if (std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) != 0) return true;
  }
  return false;
}

}  // namespace strain
