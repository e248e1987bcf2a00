#include "trainer/models/overrides.h"

#include <algorithm>
#include <array>

namespace strain {
namespace {

// Each pair is a setting, and another that transformers derives from it and also stores.
constexpr std::array<std::pair<const char*, const char*>, 5> kDerived{{{"feed_forward_proj", "dense_act_fn"},
                                                                       {"feed_forward_proj", "is_gated_act"},
                                                                       {"use_sliding_window", "layer_types"},
                                                                       {"max_window_layers", "layer_types"},
                                                                       {"num_hidden_layers", "layer_types"}}};

// transformers 4 has "rope_theta" and "rope_scaling", and transformers 5 has both in "rope_parameters". This
// leaves `config` in just one of the two forms, and keeps the RoPE base if only the scaling is overridden.
void reconcile_rope(const Fields& before, const Overrides& overrides, Fields& config) {
  const auto given = [&](const char* key) { return overrides_key(overrides, key); };
  const auto scaling_of = [](const Fields& fields, bool is_old) {
    return fields.child(is_old ? "rope_scaling" : "rope_parameters");
  };
  const Fields earlier = scaling_of(before, before.has("rope_scaling"));
  Fields scaling =
      given("rope_scaling") || given("rope_parameters") ? scaling_of(config, given("rope_scaling")) : earlier;
  const std::string base = given("rope_theta")         ? config.shown("rope_theta")
                           : scaling.has("rope_theta") ? scaling.shown("rope_theta")
                           : earlier.has("rope_theta") ? earlier.shown("rope_theta")
                                                       : before.shown("rope_theta");
  const bool is_nested = config.has("rope_parameters");
  for (const char* key : {"rope_theta", "rope_scaling", "rope_parameters"}) config.erase(key);
  scaling.erase("rope_theta");
  if (base != "null") (is_nested ? scaling : config).set("rope_theta", base);
  if (is_nested && !scaling.has("type") && !scaling.has("rope_type")) scaling.set("rope_type", "default");
  if (!scaling.keys().empty()) config.set(is_nested ? "rope_parameters" : "rope_scaling", scaling.dump());
}

}  // namespace

bool overrides_key(const Overrides& overrides, const std::string& key) {
  return std::ranges::count(overrides, key, &Overrides::value_type::first) > 0;
}

Fields with_overrides(const Fields& config, const Overrides& overrides) {
  Fields changed = config.clone();
  for (const auto& [setting, derived] : kDerived) {
    // A list with sliding-window layers may have been written by hand, so it cannot be derived again for
    // another number of layers.
    const bool is_pattern = std::string_view(setting) == "num_hidden_layers" &&
                            config.shown(derived).find("sliding") != std::string::npos;
    if (overrides_key(overrides, setting) && !is_pattern) changed.erase(derived);
  }
  for (const auto& [key, value] : overrides) changed.set(key, value);
  if (std::ranges::any_of(overrides, [](const auto& each) { return each.first.starts_with("rope_"); }))
    reconcile_rope(config, overrides, changed);
  return changed.clone();
}

}  // namespace strain
