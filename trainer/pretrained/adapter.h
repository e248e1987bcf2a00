// Puts a LoRA adapter on a model: a new one as the flags describe it, or one from a PEFT folder.
#pragma once

#include <map>
#include <memory>

#include "trainer/config/adapter_flags.h"
#include "trainer/models/model.h"
#include "trainer/pretrained/stored_adapter.h"

namespace strain {

// What an adapter needs to know of the model that it goes on.
struct BaseModel {
  std::set<std::string> absent;  // the tensors that its files lack
  bool has_grown = false;        // its files lack the rows of some tokens
};

struct AttachedAdapter {
  AdapterConfig config;
  std::shared_ptr<const StoredAdapter> stored;  // null for a new adapter
  int64_t module_count = 0;
  std::map<std::string, TensorSpec> origins;  // see add_lora()
  std::vector<std::string> notes;             // for the user

  // Returns the flags that describe it, with nothing left to a default.
  AdapterFlags as_flags() const;

  // Returns the adapted model's starting weights. A new adapter's A is drawn from `seed`, and its B is zero.
  WeightSource weights(WeightSource base, uint64_t seed) const;
};

// Freezes the model and adds the adapter. `stored` may be null. A classifier's head trains whole and is saved
// with the adapter, and so is anything else that the base model's files cannot supply.
AttachedAdapter attach_adapter(Model& model, const BaseModel& base, const AdapterFlags& flags,
                               std::shared_ptr<const StoredAdapter> stored);

// Returns the weights of the model with the adapter merged into them. The result is not thread-safe.
WeightSource merged_weights(const Model& model, WeightSource base,
                            std::shared_ptr<const StoredAdapter> stored);

}  // namespace strain
