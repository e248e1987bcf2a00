// When this library is preloaded with dry_cuda, it tells the trace which tensors ATen's kernels use, since
// their arguments are opaque. A tensor that an operator creates appears only once another operator takes it.
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include "tests/gpu/stand_in/trace.h"

namespace {

// Adds a tensor's memory from its first element to its last, including any gaps.
void add(stand_in::Uses& uses, const c10::IValue& value, bool writes) {
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) add(uses, element, writes);
  }
  if (!value.isTensor()) return;
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.defined() || !tensor.is_cuda() || tensor.numel() == 0) return;
  int64_t last = 0;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) last += (tensor.size(axis) - 1) * tensor.stride(axis);
  uses.push_back({tensor.const_data_ptr(), static_cast<size_t>((last + 1) * tensor.element_size()), writes});
}

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
  stand_in::Uses uses;
  if (const auto schema = call.operator_schema()) {
    for (size_t i = 0; i < call.inputs().size(); ++i) {
      const c10::AliasInfo* alias = schema->arguments().at(i).alias_info();
      add(uses, call.inputs()[i], alias != nullptr && alias->isWrite());
    }
  }
  stand_in::enter_operator(std::move(uses));
  return nullptr;
}

void leave(const at::RecordFunction&, at::ObserverContext*) { stand_in::leave_operator(); }

[[gnu::constructor]] void observe_operators() {
  at::addGlobalCallback(
      at::RecordFunctionCallback(enter, leave).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

}  // namespace
