// Computes the values of ATen's CUDA operators. Each runs twice. Its real host code runs at once: it checks
// the arguments, chooses kernels and allocates the results. If it launched any kernel, its twin (the same
// operator on the CPU) is put on that stream to fill the results. The twin holds only addresses, as a kernel
// does, so the allocator is free to hand the memory out again.
#include <ATen/Context.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <algorithm>
#include <set>

#include "tests/gpu/stand_in/computing/aten/call.h"
#include "tests/gpu/stand_in/computing/operator_scope.h"
#include "tests/gpu/stand_in/computing/poison.h"
#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

using c10::IValue;

// This key lies below autograd and above every back end, and PyTorch itself does not use it.
constexpr auto kKey = c10::DispatchKey::Fake;

// These have a CUDA implementation, but it only rearranges the arguments for another operator.
const std::set<std::string> kWrappers{
    "aten::_scaled_dot_product_efficient_attention", "aten::_scaled_dot_product_efficient_attention_backward",
    "aten::_scaled_dot_product_flash_attention", "aten::_scaled_dot_product_flash_attention_backward"};

// These do no arithmetic, so there is no need to widen their tensors, which may be large.
const std::set<std::string> kMoves{"aten::cat", "aten::copy_", "aten::fill_.Scalar", "aten::index_select",
                                   "aten::zero_"};

const std::set<std::string> kAllocations{"aten::empty.memory_format", "aten::empty_strided"};

bool is_defined(const IValue& value) { return value.isTensor() && value.toTensor().defined(); }

bool uses_gpu(const IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), uses_gpu);
  return (is_defined(value) && value.toTensor().is_cuda()) ||
         (value.isDevice() && value.toDevice().is_cuda());
}

template <class Change>
IValue with_tensors_changed(const IValue& value, const Change& change) {
  if (is_defined(value)) return change(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& element : value.toListRef()) list.push_back(with_tensors_changed(element, change));
  return list;
}

// A GPU tensor becomes a CPU view of the same memory. A CPU tensor is copied, as it would be into a kernel's
// arguments.
IValue seen_from_host(const IValue& value) {
  if (value.isDevice()) return at::Device(at::kCPU);
  return with_tensors_changed(value, [](const at::Tensor& tensor) {
    if (tensor.is_cuda())
      return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                           at::dtype(tensor.scalar_type()));
    at::Tensor copy = tensor.detach().clone();
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
      copy.unsafeGetTensorImpl()->set_wrapped_number(true);
    return copy;
  });
}

Stack all_seen_from_host(c10::ArrayRef<IValue> values) {
  Stack views;
  for (const IValue& value : values) views.push_back(seen_from_host(value));
  return views;
}

IValue widened(const IValue& value) {
  if (value.isSymInt()) return value.toSymInt().expect_int();
  return with_tensors_changed(value, [](const at::Tensor& tensor) {
    return at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
  });
}

// Copies the twin's values into a result. If the twin gave none, the result is filled with NaNs.
void deliver(const IValue& values, const IValue& result) {
  if (result.isList()) {
    for (size_t i = 0; i < result.toListRef().size(); ++i)
      deliver(values.toListRef()[i], result.toListRef()[i]);
  }
  if (!is_defined(result) || result.toTensor().numel() == 0) return;
  const at::Tensor& to = result.toTensor();
  if (!is_defined(values)) return poison(to.data_ptr(), to.storage().nbytes());
  if (!to.is_same(values.toTensor())) to.copy_(values.toTensor().reshape(to.sizes()));
}

// The tensors in `call` and `results` are CPU views of device memory.
void run_twin(Call call, const std::string& name, const Stack& results) {
  const c10::FunctionSchema& schema = call.op.schema();
  const Stack views = call.arguments;
  if (!kMoves.contains(name)) std::ranges::transform(views, call.arguments.begin(), widened);
  if (const auto generator = schema.argumentIndexWithName("generator"))
    call.arguments[*generator] = call.random.host_generator();

  Stack values = call.arguments;
  if (const Definition definition = definition_of(name)) {
    values = definition(call);
  } else {
    call.op.callBoxed(values);
  }
  values.resize(results.size());
  for (size_t i = 0; i < views.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias != nullptr && alias->isWrite()) deliver(call.arguments[i], views[i]);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (schema.returns()[i].alias_info() == nullptr) deliver(values[i], results[i]);
  }
}

RandomState random_state_for(const c10::OperatorHandle& op, c10::ArrayRef<IValue> arguments) {
  if (!op.hasTag(at::Tag::nondeterministic_seeded)) return {};
  const auto given = std::ranges::find_if(arguments, &IValue::isGenerator);
  const at::Generator generator =
      given != arguments.end() ? given->toGenerator() : at::globalContext().defaultGenerator(at::kCUDA);
  return {static_cast<int64_t>(generator.current_seed()), static_cast<int64_t>(generator.get_offset())};
}

void run_with_twin(const c10::OperatorHandle& op, const std::string& name, Stack& stack) {
  const c10::impl::ExcludeDispatchKeyGuard inner_operators_belong_to_this_one(kKey);
  const Stack arguments = torch::jit::last(stack, op.schema().arguments().size()).vec();
  const RandomState random = random_state_for(op, arguments);
  const OperatorScope scope(name);
  op.callBoxed(stack);
  const auto results = torch::jit::last(stack, op.schema().returns().size());

  if (kAllocations.contains(name) && results[0].toTensor().is_cuda()) {
    const c10::Storage& memory = results[0].toTensor().storage();
    enqueue(c10::cuda::getCurrentCUDAStream(),
            [start = memory.mutable_data(), bytes = memory.nbytes()] { poison(start, bytes); });
  }
  if (!scope.kernel_stream()) return;
  if (definition_of(name) == nullptr && !op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)) {
    give_up(name +
            " has no twin on the CPU. Define it in tests/gpu/stand_in/computing/aten/definitions.cpp.");
  }
  const auto first = std::ranges::find_if(arguments, is_defined);
  // The real operator may have resized an argument, so the views are made only now.
  Call call{op, all_seen_from_host(arguments),
            first == arguments.end() ? at::kFloat : first->toTensor().scalar_type(), random,
            at::globalContext().deterministicAlgorithms()};
  enqueue(*scope.kernel_stream(), [call = std::move(call), name, views = all_seen_from_host(results)] {
    try {
      run_twin(call, name, views);
    } catch (const c10::Error& failure) {
      give_up(name + " failed: " + failure.what_without_backtrace());
    }
  });
}

// An operator that only calls others needs no twin, since each of those gets its own.
bool launches_kernels_itself(const c10::OperatorHandle& op, const std::string& name,
                             c10::ArrayRef<IValue> arguments) {
  if (name == "aten::copy_") return uses_gpu(arguments[0]) && uses_gpu(arguments[1]);
  return op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) && !kWrappers.contains(name);
}

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  if (std::ranges::any_of(arguments, uses_gpu)) {
    const std::string name = c10::toString(op.operator_name());
    if (launches_kernels_itself(op, name, arguments)) return run_with_twin(op, name, *stack);
  }
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
}

TORCH_LIBRARY_IMPL(_, Fake, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<intercept>());
  // This applies to the thread that loads LibTorch's CUDA library, and autograd passes it on to its own
  // threads.
  c10::impl::tls_set_dispatch_key_included(kKey, true);
}

}  // namespace
}  // namespace stand_in
