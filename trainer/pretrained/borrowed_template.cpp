#include "trainer/pretrained/borrowed_template.h"

#include "runtime/error.h"
#include "trainer/pretrained/locate.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

void borrow_template(Job& job, ModelFlags& model, Recipe& recipe) {
  if (model.chat_template_model.empty()) return;
  Commits commits;
  const std::filesystem::path folder =
      locate_tokenizer(job, {.tokenizer_name = model.chat_template_model}, commits);
  job.together([&] {
    const Tokenizer source(folder);
    if (source.chat_template().empty()) {
      throw Error(
          "--chat_template_path {}: that model has no chat template. Name its instruction-tuned version, or "
          "a "
          "Jinja file.",
          model.chat_template_model);
    }
    model.chat_template = recipe.chat_template = source.chat_template();
    for (const std::string& token : source.added_tokens())
      (source.is_special(source.id_of(token).value()) ? model.special_tokens : model.tokens).push_back(token);
    if (const auto eos = source.roles().eos; eos && model.eos_token.empty())
      model.eos_token = source.token(*eos);
  });
}

}  // namespace

Flags with_borrowed_template(Job& job, Flags flags) {
  std::visit(
      [&](auto& given) {
        if constexpr (requires { given.train; }) {
          borrow_template(job, given.train.model, given.train.data.recipe);
        } else if constexpr (requires { given.data; }) {
          borrow_template(job, given.model, given.data.recipe);
        } else if constexpr (requires { given.recipe; }) {
          borrow_template(job, given.model, given.recipe);
        }
      },
      flags);
  return flags;
}

}  // namespace strain
