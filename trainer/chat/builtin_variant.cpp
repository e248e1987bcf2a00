#include "trainer/chat/builtin_variant.h"

#include "runtime/error.h"
#include "trainer/chat/chat_template.h"
#include "trainer/chat/probes.h"

namespace strain::chat {
namespace {

constexpr const char* kDateOfLlama31 = "2024-07-26";  // the date that the llama3.1 format always writes
constexpr size_t kBasicProbes = 2;

// A template counts as a variant only if it renders the first kBasicProbes conversations identically. The
// remaining conversations choose between the variants.
std::vector<Conversation> variant_probes() {
  const Message system{"system", "Be brief."}, question{"user", "Why?"}, answer{"assistant", "Because."};
  return {{{question, answer}},
          probe::two_exchanges(),
          {{question}},
          {{system, question, answer}},
          {{system, question, answer, question}},
          {{{"user", " Why?\n"}, answer}},
          {{question, {"assistant", " Because.\n"}}},
          probe::first_messages(probe::tool_use(), 4)};
}

class VariantFinder {
 public:
  VariantFinder(const BuiltinFormat& format, const Tokenizer& tokenizer, const ChatTemplate& model_template)
      : format_(format), builtin_("", format.source(ExactJson::object()), tokenizer, kDateOfLlama31) {
    for (const Conversation& each : probes_)
      wanted_.push_back(model_template.try_render(each, needs_generation_prompt(each)));
  }

  // Tries every combination of switches. Returns the settings that match the model's template best, and the
  // number of probes on which the two still differ.
  std::optional<std::pair<ExactJson, int>> find() const {
    std::optional<std::pair<ExactJson, int>> best;
    for (uint32_t flips = 0; wanted_.front() && flips < 1U << format_.switches.size(); ++flips) {
      ExactJson settings = format_.default_settings();
      for (size_t i = 0; i < format_.switches.size(); ++i) {
        settings[std::string(format_.switches[i].name)] =
            format_.switches[i].is_on != ((flips >> i & 1) != 0);
      }
      if (!adopt_default_system(settings)) continue;
      const std::optional<int> count = differences(settings);
      if (count && (!best || *count < best->second)) best.emplace(settings, *count);
    }
    return best;
  }

 private:
  static bool needs_generation_prompt(const Conversation& conversation) {
    return conversation.messages.back().role == "user";
  }

  std::string write(size_t index, const ExactJson& settings) const {
    Conversation conversation = probes_[index];
    conversation.variables = settings;
    return builtin_.render(conversation, needs_generation_prompt(conversation)).text;
  }

  // Sets the default system message, possibly to none, so that the first probe renders as it does with the
  // model's template. Returns false if no such message exists.
  bool adopt_default_system(ExactJson& settings) const {
    const std::string& wanted = *wanted_.front();
    ExactJson& system = settings["default_system"] = nullptr;
    if (write(0, settings) == wanted) return true;
    system = "\1";
    const std::string text = write(0, settings);
    const size_t hole = text.find('\1');
    if (hole == std::string::npos || wanted.size() + 1 < text.size()) return false;
    if (!wanted.starts_with(text.substr(0, hole)) || !wanted.ends_with(text.substr(hole + 1))) return false;
    system = wanted.substr(hole, wanted.size() + 1 - text.size());
    return true;
  }

  std::optional<int> differences(const ExactJson& settings) const {
    int count = 0;
    for (size_t i = 0; i < probes_.size(); ++i) {
      const bool is_beyond_format = !probes_[i].tools.is_null() && !format_.has_tools;
      const bool differs = is_beyond_format
                               ? wanted_[i].value_or("").find(probe::kArgument) != std::string::npos
                               : write(i, settings) != wanted_[i];
      if (differs && i < kBasicProbes) return std::nullopt;
      count += differs ? 1 : 0;
    }
    return count;
  }

  const BuiltinFormat& format_;
  ChatTemplate builtin_;  // reads its settings from the conversation's variables
  std::vector<Conversation> probes_ = variant_probes();
  std::vector<std::optional<std::string>> wanted_;
};

}  // namespace

BuiltinVariant variant_for(const BuiltinFormat& format, const Tokenizer& tokenizer) {
  try {
    const ChatTemplate model_template("", tokenizer.chat_template(), tokenizer, kDateOfLlama31);
    const auto found = model_template.source().empty()
                           ? std::nullopt
                           : VariantFinder(format, tokenizer, model_template).find();
    if (found)
      return {format.source(found->first),
              found->second == 0 && !model_template.uses_variable("strftime_now")};
  } catch (const Error&) {
    // The user chose a built-in format, so it does not matter that the model's own template is broken.
  }
  ExactJson settings = format.default_settings();
  const std::optional<int32_t> bos = tokenizer.roles().bos;
  if (format.uses_tokenizer_prefix)
    settings["starts_with_bos"] = bos && tokenizer.ids_before() == std::vector{*bos};
  return {format.source(settings)};
}

}  // namespace strain::chat
