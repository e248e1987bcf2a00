#include "trainer/ops/autograd.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include "trainer/ops/several_gradients.h"
#include "trainer/ops/uncleared.h"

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

struct NodeOfSeveral : torch::autograd::Node {
  variable_list apply(variable_list&& gradients) override {
    return std::exchange(backward, nullptr)(gradients);
  }

  BackwardOfSeveral backward;
  std::vector<int64_t> part_widths;  // if it has one output, whose parts take the gradients after the first
};

// Returns null if no input needs a gradient.
std::shared_ptr<NodeOfSeveral> node_for(at::TensorList inputs, BackwardOfSeveral backward) {
  if (!at::GradMode::is_enabled() || std::ranges::none_of(inputs, &at::Tensor::requires_grad)) return nullptr;
  auto node = std::make_shared<NodeOfSeveral>();
  node->backward = std::move(backward);
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  return node;
}

// Adds the gradient of a whole matrix to those of its parts, of which any may be undefined.
variable_list gradients_of_parts(const variable_list& given, at::IntArrayRef widths) {
  const at::Tensor& any = *std::ranges::find_if(given, &at::Tensor::defined);
  variable_list parts =
      given[0].defined() ? given[0].split_with_sizes(widths, 1) : variable_list(widths.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (given[i + 1].defined()) parts[i] = parts[i].defined() ? parts[i].add(given[i + 1]) : given[i + 1];
    if (!parts[i].defined()) parts[i] = any.new_zeros({any.size(0), widths[i]});
  }
  return parts;
}

}  // namespace

std::vector<at::Tensor> with_backward_of_several(std::vector<at::Tensor> outputs, at::TensorList inputs,
                                                 BackwardOfSeveral backward) {
  const auto node = node_for(inputs, std::move(backward));
  for (at::Tensor& output : outputs) {
    output = output.detach();
    if (node != nullptr) torch::autograd::set_history(output, node);
  }
  return outputs;
}

at::Tensor with_backward_of_parts(const at::Tensor& output, const std::vector<int64_t>& widths,
                                  const at::Tensor& input, BackwardOfSeveral backward) {
  at::Tensor result = output.detach();
  const auto node = node_for(input, [widths, backward = std::move(backward)](const variable_list& given) {
    if (std::ranges::none_of(given, &at::Tensor::defined)) return variable_list(1);
    return backward(gradients_of_parts(given, widths));
  });
  if (node == nullptr) return result;
  node->part_widths = widths;
  const variable_list parts = output.detach().split_with_sizes(widths, 1);
  torch::autograd::set_history(result, node);
  for (const at::Tensor& part : parts) node->add_input_metadata(part);
  return result;
}

std::vector<at::Tensor> split_columns(const at::Tensor& matrix, const std::vector<int64_t>& widths) {
  const auto node = std::dynamic_pointer_cast<NodeOfSeveral>(matrix.grad_fn());
  if (!at::GradMode::is_enabled() || node == nullptr || node->part_widths != widths)
    return matrix.split_with_sizes(widths, 1);
  variable_list parts = matrix.detach().split_with_sizes(widths, 1);
  for (uint32_t i = 0; i < parts.size(); ++i) {
    parts[i] = parts[i].detach();
    torch::autograd::impl::set_gradient_edge(parts[i], {node, i + 1});
  }
  return parts;
}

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
    prepare_to_add(weight.grad);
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
