#include "trainer/memory/chooser.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "trainer/memory/budget.h"
#include "trainer/memory/step_time.h"

namespace strain {
namespace {

// Sharding across nodes, and each further kind of offload, must look this much faster to be chosen. The
// estimate leaves out the latency of collectives among many ranks, and knows nothing of the host.
constexpr double kHandicap = 1.05;

// The mean number of passes for a micro-batch, if only the longest ones are split.
constexpr double kPassesIfFewAreSplit = 1.25;

// Returns every combination of the open choices but recomputation. The plainer ones come first, and win a
// tie.
std::vector<PlanChoice> layouts_of(const PlanRequest& request) {
  using enum Offload;
  const OpenChoices& open = request.open;
  std::vector<PlanChoice> layouts{choice_of(request.whole.settings)};
  const auto vary = [&]<class Value>(Value PlanChoice::*field, const std::vector<Value>& values) {
    std::vector<PlanChoice> varied;
    for (PlanChoice layout : layouts) {
      for (const Value& value : values) {
        layout.*field = value;
        varied.push_back(layout);
      }
    }
    layouts = std::move(varied);
  };
  // On the CPU, the host's memory is the device's.
  const bool on_gpu = request.whole.backend.on_gpu;
  if (open.shard_size) {
    // A group of one rank would shard nothing, and stage 1 across the nodes moves no more bytes.
    const bool has_groups = request.node_ranks > 1 && request.node_ranks < request.whole.ranks;
    using Sizes = std::vector<std::optional<int>>;
    vary(&PlanChoice::shard_size, has_groups ? Sizes{request.node_ranks, std::nullopt} : Sizes{std::nullopt});
  }
  if (open.stage) vary(&PlanChoice::stage, {1, 2, 3});
  if (open.optimizer_offload && on_gpu) vary(&PlanChoice::optimizer, {kNone, kCpu});
  if (open.parameter_offload)
    vary(&PlanChoice::parameters, on_gpu ? std::vector{kNone, kCpu, kNvme} : std::vector{kNone, kNvme});
  if (open.activation_offload && on_gpu) vary(&PlanChoice::offloads_activations, {false, true});
  // Only stage 3 offloads parameters, and strain sends them no further than the optimizer's state.
  std::erase_if(layouts, [&](const PlanChoice& each) {
    return open.parameter_offload && each.parameters > (each.stage == 3 ? each.optimizer : kNone);
  });
  return layouts;
}

// One way to run a micro-batch.
struct Passes {
  double count = 1;
  std::optional<int64_t> records;  // in one pass, if it is split
};

// The ways come in the order of their number of passes. Each split halves the records of a pass.
std::vector<Passes> ways_to_run(int64_t micro_size) {
  std::vector<Passes> ways{{}};
  if (micro_size > 1) ways.push_back({kPassesIfFewAreSplit, micro_size});
  for (int64_t records = micro_size; records > 1;) {
    records = (records + 1) / 2;
    ways.push_back({std::ceil(to_real(micro_size) / to_real(records)), records});
  }
  return ways;
}

Scenario with_settings(Scenario scenario, const Settings& settings) {
  scenario.settings = settings;
  return scenario;
}

class PlanSearch {
 public:
  PlanSearch(const Model& model, const PlanRequest& request, const PlanFits& fits)
      : model_(model),
        request_(request),
        settings_(request.whole.settings),
        fits_(fits),
        work_(step_work(model, request.whole, request.typical, request.node_ranks)),
        ways_(ways_to_run(settings_.batch.micro_size)) {}

  // Keeps the fastest plan with this layout, if it beats all earlier ones.
  void consider(const PlanChoice& layout) {
    const bool is_open = request_.open.recomputed_layers;
    const int64_t most = is_open ? work_.layers : layout.recomputed_layers;
    for (const Passes& way : ways_) {
      const bool needs_all = way.records && request_.open.recomputes_before_splitting;
      const int64_t least = is_open && !needs_all ? 0 : most;
      if (seconds_of(recomputing(layout, least), way) >= best_seconds_) return;
      const std::optional<PlanChoice> found = with_fewest_layers(layout, way, least, most);
      if (!found || seconds_of(*found, way) >= best_seconds_) continue;
      best_ = found;
      best_seconds_ = seconds_of(*found, way);
    }
  }

  const std::optional<PlanChoice>& best() const { return best_; }

 private:
  static PlanChoice recomputing(PlanChoice choice, int64_t layers) {
    choice.recomputed_layers = layers;
    return choice;
  }

  double seconds_of(const PlanChoice& choice, const Passes& way) const {
    const std::array doubts{!choice.shard_size, choice.optimizer != Offload::kNone,
                            choice.parameters != Offload::kNone, choice.offloads_activations};
    return step_seconds(work_, choice, way.count) * std::pow(kHandicap, std::ranges::count(doubts, true));
  }

  bool fit(const PlanChoice& choice, const Passes& way) const {
    const Settings settings = with_choice(settings_, request_.open, choice);
    const Scenario whole = with_settings(request_.whole, settings);
    return fits_(whole, way.records ? needs_when_split(model_, request_, settings, *way.records)
                                    : needs_of(model_, whole));
  }

  // The first recomputed layer may cost memory, but each further one saves some.
  std::optional<PlanChoice> with_fewest_layers(const PlanChoice& layout, const Passes& way, int64_t least,
                                               int64_t most) const {
    const auto fails = [&](int64_t layers) { return !fit(recomputing(layout, layers), way); };
    if (!fails(least)) return recomputing(layout, least);
    if (least == most || fails(most)) return std::nullopt;
    while (most - least > 1) {
      const int64_t middle = (least + most) / 2;
      (fails(middle) ? least : most) = middle;
    }
    return recomputing(layout, most);
  }

  const Model& model_;
  const PlanRequest& request_;
  const Settings& settings_;
  const PlanFits& fits_;
  StepWork work_;
  std::vector<Passes> ways_;
  std::optional<PlanChoice> best_;
  double best_seconds_ = INFINITY;
};

// Splitting needs fp32 sums of the gradient, so either of these may be the one that needs less memory.
std::array<Scenario, 2> whole_and_split(const PlanRequest& request, const Settings& settings) {
  const Scenario whole = with_settings(request.whole, settings);
  return {whole, split_down_to(whole, request.longest)};
}

}  // namespace

MemoryNeeds needs_when_split(const Model& model, const PlanRequest& request, const Settings& settings,
                             int64_t records) {
  const Scenario split = split_down_to(with_settings(request.whole, settings), request.longest);
  const BatchShape& one = request.typical;
  const BatchShape pass{records * one.sequences,
                        {records * one.source.tokens, one.source.longest},
                        {records * one.target.tokens, one.target.longest},
                        one.padded || (records > 1 && request.whole.training.padded)};
  MemoryNeeds needs = needs_of(model, split);
  needs.activation_bytes =
      std::max(needs.activation_bytes, pass_bytes(model, split, PassKind::kTraining, pass));
  return needs;
}

std::optional<Settings> fastest_plan(const Model& model, const PlanRequest& request, const PlanFits& fits) {
  const std::vector<PlanChoice> layouts = layouts_of(request);
  const auto offloads_as_given = [&](const PlanChoice& layout) {
    const PlanChoice& first = layouts.front();
    return layout.optimizer == first.optimizer && layout.parameters == first.parameters &&
           layout.offloads_activations == first.offloads_activations;
  };
  PlanSearch search(model, request, fits);
  for (const bool as_given : {true, false}) {
    for (const PlanChoice& layout : layouts) {
      if (offloads_as_given(layout) == as_given) search.consider(layout);
    }
    if (search.best()) return with_choice(request.whole.settings, request.open, *search.best());
  }
  return std::nullopt;
}

Settings leanest_plan(const Model& model, const PlanRequest& request, int64_t host_bytes) {
  const bool on_gpu = request.whole.backend.on_gpu;
  Settings leanest = request.whole.settings;
  std::pair least{true, INT64_MAX};
  for (PlanChoice layout : layouts_of(request)) {
    layout.recomputed_layers = layer_count(model.dimensions);
    for (const Scenario& scenario :
         whole_and_split(request, with_choice(request.whole.settings, request.open, layout))) {
      const MemoryNeeds needs = needs_of(model, scenario);
      const std::pair size{on_gpu && needs.host_bytes > host_bytes,
                           on_gpu ? needs.device_bytes() : resident_bytes(needs, on_gpu)};
      if (size >= least) continue;
      least = size;
      leanest = scenario.settings;
    }
  }
  return leanest;
}

bool fits_somehow(const Model& model, const PlanRequest& request, const Settings& settings,
                  const PlanFits& fits) {
  return std::ranges::any_of(whole_and_split(request, settings),
                             [&](const Scenario& each) { return fits(each, needs_of(model, each)); });
}

Settings plan_without_limits(const Settings& settings, const OpenChoices& open) {
  PlanChoice choice = choice_of(settings);
  choice.stage = 1;
  return with_choice(settings, open, choice);
}

}  // namespace strain
