#include "trainer/checkpoint/saver.h"

#include <algorithm>
#include <cstring>

#include "trainer/checkpoint/housekeeping.h"

namespace strain {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

int64_t Saver::snapshot_bytes(const Plan& plan) {
  int64_t numel = 0;
  for (const UnitPlan& unit : plan.units) numel += unit.slice_numel;
  return numel * std::ssize(kStates) * element_bytes(DType::kFp32);
}

Saver::Saver(Job& job, Device& device, Engine& engine, const Plan& plan, const Layout& layout,
             const ModelAssets& model_assets, SaverOptions options)
    : job_(job),
      device_(device),
      engine_(engine),
      plan_(plan),
      layout_(layout),
      companions_(model_assets),
      options_(std::move(options)) {
  if (!options_.in_background) return;
  for (const UnitPlan& unit : plan.units) {
    for (size_t state = 0; state < kStates.size(); ++state)
      snapshot_.push_back(make_buffer(unit.slice_numel));
  }
  // Faulting in fresh pages costs several times as much as the copy, so they are touched before the first
  // save.
  for (Slot& slot : snapshot_) {
    if (slot.bytes() == 0) continue;
    lease(*writer_, {&slot}, [&] {
      writer_->run([start = slot.address(), bytes = slot.bytes()] { std::memset(start, 0, bytes); });
    });
  }
}

Saver::~Saver() { abandoned_ = true; }

void Saver::save(const RunState& run, bool with_optimizer) {
  staged_ = std::make_shared<StagedCheckpoint>(
      layout_, staging_folder(options_.output, run.totals.steps, options_.token), job_.self().rank,
      std::span(kStates).first(with_optimizer ? kStates.size() : 1));
  if (options_.in_background) {
    return issue(run, [&](size_t unit, State state) -> Slot& {
      return snapshot_[unit * kStates.size() + index_of(state)];
    });
  }
  together([&] {
    Slot only = make_buffer(std::ranges::max(plan_.units, {}, &UnitPlan::slice_numel).slice_numel);
    issue(run, [&](size_t, State) -> Slot& { return only; });
    written_.wait();
  });
  together([&] { done_.wait(); });
}

void Saver::then(std::function<void()> work) {
  writer_->run(std::move(work));
  done_ = writer_->record();
}

// This takes two rounds. With one, the first rank would wait forever for the receipt of a rank that has
// failed.
void Saver::finish() {
  together([&] { written_.wait(); });
  together([&] { done_.wait(); });
}

bool Saver::failed() const {
  try {
    if (!busy()) done_.wait();
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

void Saver::issue(const RunState& run, const std::function<Slot&(size_t, State)>& buffer) {
  const auto start = Clock::now();
  const size_t units = plan_.units.size(), rank = job_.self().rank;
  for (size_t i = 0; i < units; ++i) {
    // Ranks start at different files, so that they do not all queue for the same one.
    const size_t unit = (i + rank * units / plan_.ranks) % units;
    if (plan_.units[unit].numel == 0) continue;
    for (const State state : staged_->states()) {
      Slot& slot = buffer(unit, state);
      engine_.copy_slice(unit, state, slot);
      lease(*writer_, {&slot}, [&] {
        writer_->run([this, staged = staged_, unit, state, shard = static_cast<float*>(slot.address())] {
          if (abandoned_) throw JobFailed();
          staged->write(unit, state, shard);
        });
      });
    }
  }
  writer_->run([staged = staged_] { staged->write_receipt(); });
  written_ = writer_->record();
  writer_->run([this, staged = staged_, run, rank, start] {
    if (rank == 0) publish_staged(*staged, run);
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  });
  done_ = writer_->record();
}

void Saver::publish_staged(const StagedCheckpoint& staged, const RunState& run) const {
  staged.complete(plan_.ranks, run, companions_, abandoned_);
  options_.before_publishing();
  publish(staged.folder(), run.totals.steps);
  std::error_code left_for_the_next_start;
  fs::remove_all(receipts_folder(staged.folder()), left_for_the_next_start);
}

// The buffer has to be pinned only if a GPU copies into it.
Slot Saver::make_buffer(int64_t numel) const {
  return {device_, device_.is_gpu() && !plan_.offload ? Memory::kPinned : Memory::kHost, numel, DType::kFp32};
}

// Like Job::together(), but a failed save removes its files to free the space. Every rank tries, because the
// first rank to exit may get the others killed.
void Saver::together(const std::function<void()>& work) {
  try {
    job_.together(work);
  } catch (const JobFailed&) {
    abandoned_ = true;
    if (!staged_) throw;
    std::error_code left_for_the_next_start;
    for (const fs::path& folder : {staged_->folder(), receipts_folder(staged_->folder())})
      fs::remove_all(folder, left_for_the_next_start);
    throw;
  }
}

}  // namespace strain
