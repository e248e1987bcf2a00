// A multimodal model wraps a text model, which is the part that strain trains. The wrapper's config.json has
// the text model's configuration under "text_config", and a few of its settings beside that.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "trainer/models/overrides.h"

namespace strain {

// These files configure the processor, which prepares images and sound.
inline constexpr std::array kProcessorFiles{"processor_config.json", "preprocessor_config.json",
                                            "video_preprocessor_config.json"};

// Returns whether the file exists, and is the configuration of a wrapper whose text model strain can train.
bool is_wrapper_config(const std::filesystem::path& file);

struct WrapperKind;

class Wrapper {
 public:
  // Returns nothing if the configuration is not a wrapper's.
  static std::optional<Wrapper> of(const Fields& config);

  std::string model_type() const;

  // These return the names of transformers' classes. The second is empty if it has no sequence classifier.
  std::string architecture() const;
  std::string classifier_architecture() const;

  // Returns the configuration from which the text model's family builds what the wrapper computes on text.
  Fields text_config() const;

  // Returns the whole configuration, with each change that `text` has made to text_config() in its place.
  Fields with_text_config(const Fields& text) const;

  // Overrides apply to text_config(). This refuses those that could not take effect there.
  void check_overrides(const Overrides& overrides) const;

 private:
  Wrapper(const WrapperKind& kind, const Fields& config) : kind_(&kind), config_(config.clone()) {}

  const WrapperKind* kind_;
  Fields config_;
};

}  // namespace strain
