#include "trainer/ops/autograd.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace strain::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Closure : torch::CustomClassHolder {
  at::Tensor output;
  Backward backward;
  size_t input_count = 0;
};

struct ClosureFunction : torch::autograd::Function<ClosureFunction> {
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const c10::intrusive_ptr<Closure>& closure) {
    closure->input_count = inputs.size();
    context->saved_data["closure"] = c10::IValue::make_capsule(closure);
    return std::move(closure->output);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    auto& closure = static_cast<Closure&>(*context->saved_data["closure"].toCapsule());
    variable_list results = std::exchange(closure.backward, nullptr)(gradients[0].contiguous());
    results.resize(closure.input_count + 1);  // one for each argument of forward()
    return results;
  }
};

}  // namespace

at::Tensor with_backward(const at::Tensor& output, at::TensorList inputs, Backward backward) {
  if (!at::GradMode::is_enabled()) return output;
  auto closure = c10::make_intrusive<Closure>();
  closure->output = output;
  closure->backward = std::move(backward);
  // Autograd only visits a node that leads to a leaf, so an op without inputs gets a dummy one.
  const at::Tensor leaf = inputs.empty() ? output.detach().requires_grad_() : at::Tensor();
  return ClosureFunction::apply(inputs.empty() ? at::TensorList(leaf) : inputs, closure);
}

at::Tensor tracked(const Weight& padded) {
  const Weight weight = padded.unpadded();
  if (!weight.grad.defined()) return weight.value;
  return with_backward(weight.value.detach(), {}, [weight](const at::Tensor& gradient) {
    weight.grad.add_(gradient);
    return variable_list();
  });
}

LossTerm::LossTerm(at::Tensor scalar) : scalar_(std::move(scalar)) {
  TORCH_CHECK(scalar_.dim() == 0, "a term of the loss must be a scalar, but has the shape ", scalar_.sizes());
}

void run_backward(const at::Tensor& output, const at::Tensor& gradient, std::span<const LossTerm> terms) {
  variable_list roots, gradients;
  if (gradient.defined()) {
    roots.push_back(output);
    gradients.push_back(gradient.to(output.scalar_type()));
  }
  for (const LossTerm& term : terms) {
    TORCH_CHECK(term.scalar_.requires_grad(),
                "a term of the loss has no gradient; it may have been detached");
    roots.push_back(term.scalar_);
    gradients.emplace_back();  // autograd takes an undefined gradient as 1
  }
  torch::autograd::backward(roots, gradients);
}

}  // namespace strain::ops
