#include "tests/gpu/stand_in/network.h"

#include <array>

namespace stand_in {
namespace {

struct Type {
  const char* name;
  size_t bytes;
};

// The entries are in the order of ncclDataType_t.
constexpr std::array<Type, 10> kTypes{{{"int8", 1},
                                       {"uint8", 1},
                                       {"int32", 4},
                                       {"uint32", 4},
                                       {"int64", 8},
                                       {"uint64", 8},
                                       {"fp16", 2},
                                       {"fp32", 4},
                                       {"fp64", 8},
                                       {"bf16", 2}}};

const Type& type_of(ncclDataType_t type) {
  if (static_cast<size_t>(type) < kTypes.size()) return kTypes[type];
  throw NcclFailure{ncclInvalidArgument, "The stand-in has no data type " + std::to_string(type) + "."};
}

}  // namespace

size_t Operation::bytes() const { return count * type_of(type).bytes; }

std::string Operation::name() const {
  constexpr std::array kKinds{"all_reduce", "all_gather", "reduce_scatter",
                              "broadcast",  "message",    "message"};
  std::string text = kKinds.at(kind) + ("/" + std::to_string(count)) + "/" + type_of(type).name;
  if (reduction != ncclSum) text += reduction == ncclAvg ? "/mean" : "/op" + std::to_string(reduction);
  if (kind == kBroadcast) text += "/root" + std::to_string(peer);
  return text;
}

}  // namespace stand_in
