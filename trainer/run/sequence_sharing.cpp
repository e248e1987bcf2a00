#include "trainer/run/sequence_sharing.h"

#include "runtime/error.h"

namespace strain {

void check_sequence_sharing(const Model& model, const Settings& settings) {
  const int ranks = settings.activations.sequence_ranks;
  const int64_t most = model.kind == ModelKind::kDecoder ? most_sequence_ranks(model.dimensions) : 1;
  if (ranks <= most) return;
  if (most == 1) {
    throw Error(
        "sequence_parallel_size is {}, but ranks can share sequences only in a decoder whose layers all have "
        "several heads of softmax attention. Remove it; --activation_offloading also allows longer "
        "sequences.",
        ranks);
  }
  throw Error(
      "sequence_parallel_size is {}, but each of those ranks needs an attention head, and the model has {}. "
      "Give at most {}.",
      ranks, most, most);
}

}  // namespace strain
