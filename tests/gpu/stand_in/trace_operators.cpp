// When this library is preloaded with dry_cuda, each ATen operator that has launched something adds a line to
// the trace as it returns. The line's name is JSON without spaces:
//
//     {"name":"aten::add_","launches":1,"arguments":{"self":TENSOR,"other":TENSOR,"alpha":1},"results":[TENSOR]}
//
// `launches` counts the thread's latest kernels and copies, those of inner operators included. A TENSOR has
// its address, sizes, strides, the bytes of an element, and its role: "in", "out" or "inout". Lists, integers
// and truth values are kept too, and any other value is null.
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/trace.h"

namespace {

struct Entered : at::ObserverContext {
  size_t launched = stand_in::launched();
  std::string arguments;
};

void append(std::string& items, const std::string& item) { items.append(items.empty() ? "" : ",") += item; }

std::string json_of(at::IntArrayRef numbers) {
  std::string items;
  for (const int64_t number : numbers) append(items, std::to_string(number));
  return "[" + items + "]";
}

std::string json_of(const at::Tensor& tensor, const std::string& role) {
  if (!tensor.defined() || !tensor.is_cuda() || tensor.numel() == 0) return "null";
  // DeepSpeed makes views of parameters whose memory it has freed, so this must not ask for the data.
  const uintptr_t address =
      reinterpret_cast<uintptr_t>(tensor.storage().data()) + tensor.storage_offset() * tensor.element_size();
  return R"({"address":)" + std::to_string(address) + R"(,"sizes":)" + json_of(tensor.sizes()) +
         R"(,"strides":)" + json_of(tensor.strides()) + R"(,"element":)" +
         std::to_string(tensor.element_size()) + R"(,"role":")" + role + R"("})";
}

std::string json_of(c10::ArrayRef<c10::IValue> values, const std::string& role);

std::string json_of(const c10::IValue& value, const std::string& role) {
  if (value.isTensor()) return json_of(value.toTensor(), role);
  if (value.isList()) return json_of(value.toListRef(), role);
  if (value.isBool()) return value.toBool() ? "true" : "false";
  return value.isInt() ? std::to_string(value.toInt()) : "null";
}

std::string json_of(c10::ArrayRef<c10::IValue> values, const std::string& role) {
  std::string items;
  for (const c10::IValue& value : values) append(items, json_of(value, role));
  return "[" + items + "]";
}

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
  const auto schema = call.operator_schema();
  if (!schema) return nullptr;
  auto entered = std::make_unique<Entered>();
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const c10::Argument& argument = schema->arguments().at(i);
    const bool is_written = argument.alias_info() != nullptr && argument.alias_info()->isWrite();
    const char* role = argument.is_out() ? "out" : is_written ? "inout" : "in";
    append(entered->arguments, '"' + argument.name() + "\":" + json_of(call.inputs()[i], role));
  }
  return entered;
}

void leave(const at::RecordFunction& call, at::ObserverContext* context) {
  const auto* entered = static_cast<const Entered*>(context);
  if (entered == nullptr || stand_in::launched() == entered->launched) return;
  stand_in::trace(nullptr, "operator",
                  std::string(R"({"name":")") + call.name() + R"(","launches":)" +
                      std::to_string(stand_in::launched() - entered->launched) + R"(,"arguments":{)" +
                      entered->arguments + R"(},"results":)" +
                      json_of(c10::ArrayRef<c10::IValue>(call.outputs()), "out") + "}");
}

[[gnu::constructor]] void observe_operators() {
  stand_in::when_trace_begins([] {
    at::addGlobalCallback(at::RecordFunctionCallback(enter, leave)
                              .needsInputs(true)
                              .needsOutputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
  });
}

}  // namespace
