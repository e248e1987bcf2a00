#include "trainer/cli/memory_check.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/memory/advice.h"
#include "trainer/memory/host_room.h"
#include "trainer/memory/request.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

struct Shapes {
  BatchShape average, longest;
};

Shapes shapes_of(const Dataset& data, int64_t batch_size, int ranks) {
  const int64_t records = std::min(batch_size, (data.size() + ranks - 1) / ranks);
  const auto [mean, longest] = data.census();
  return {{records, mean.source, mean.target},
          {records, longest.source, longest.target, records > 1 && mean.tokens() < longest.tokens()}};
}

class Check {
 public:
  Check(const Identity& self, const Device& device, const Model& model)
      : self_(self),
        device_(device),
        model_(model),
        host_(find_host_room(self.local_size)),
        room_{device.free_bytes().value_or(INT64_MAX), host_.bytes} {}

  // Empty if it fits.
  std::string shortfall(const Scenario& scenario) const {
    const Needs needs = needs_of(model_, scenario);
    if (fits(needs, scenario.on_gpu, room_)) return {};
    const BatchShape& batch = scenario.training;
    const std::string training =
        fmt::format("with {} records of {} + {} tokens in a micro-batch, a rank needs", batch.records,
                    batch.source_length, batch.target_length);
    if (needs.device_bytes() > room_.gpu_bytes) {
      return fmt::format("{} {} on its GPU, and {} has {} free", training, size_text(needs.device_bytes()),
                         device_.description(), size_text(room_.gpu_bytes));
    }
    return fmt::format(
        "{} {} more of the host's memory, and {} ({}, with {} rank{} on the node) leaves it {}", training,
        size_text(resident_bytes(needs, scenario.on_gpu)), host_.limit_name, size_text(host_.limit_bytes),
        self_.local_size, self_.local_size == 1 ? "" : "s", size_text(host_.bytes));
  }

  std::string remedy(const Scenario& scenario) const {
    const Room safe{with_margin(room_.gpu_bytes), with_margin(room_.host_bytes)};
    std::string text;
    if (const auto found = cheapest_fit(model_, scenario, safe)) {
      text = fmt::format("It fits with {}.", changes_between(scenario.settings, found->settings));
    } else {
      text = "No stage or offload fits: use more ranks, shorter records or smaller evaluation batches.";
    }
    const Needs needs = needs_of(model_, scenario);
    if (needs.device_bytes() > room_.gpu_bytes) return text;
    return fmt::format("{} Or ask for --mem={}.", text,
                       mem_option(node_bytes(needs, scenario.on_gpu, self_.local_size)));
  }

  int64_t spare_host_bytes(const Scenario& scenario) const {
    return with_margin(room_.host_bytes) - resident_bytes(needs_of(model_, scenario), scenario.on_gpu);
  }

 private:
  const Identity& self_;
  const Device& device_;
  const Model& model_;
  HostRoom host_;
  Room room_;
};

}  // namespace

int64_t check_memory(Job& job, const Device& device, const Model& model, const Settings& settings,
                     const Dataset& training, const Dataset* held_out, int64_t evaluation_batch_size,
                     bool enforce) {
  std::string warning;
  int64_t spare_bytes = 0;
  job.together([&] {
    const int ranks = job.self().size;
    const bool on_gpu = device.cuda_ordinal().has_value();
    const Shapes steps = shapes_of(training, settings.batch.micro_size, ranks);
    const Shapes evaluations = held_out ? shapes_of(*held_out, evaluation_batch_size, ranks) : Shapes();
    const Scenario worst{settings, ranks, on_gpu, steps.longest, evaluations.longest};
    const Check check(job.self(), device, model);
    spare_bytes = check.spare_host_bytes(worst);
    if (!enforce) return;
    if (const auto text = check.shortfall({settings, ranks, on_gpu, steps.average, evaluations.average});
        !text.empty()) {
      throw Error("{}. {} --no_memory_check starts regardless.", text, check.remedy(worst));
    }
    if (const auto text = check.shortfall(worst); !text.empty()) {
      warning = fmt::format("warning: the longest records may not fit: {}. {}", text, check.remedy(worst));
    }
  });
  const std::vector<std::string> warnings = job.exchange(warning);
  const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
  if (first != warnings.end()) Console(job).note(*first);
  return spare_bytes;
}

}  // namespace strain
