#include "trainer/data/columns/unread_fields.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

struct Concern {
  std::string_view words;  // the words to look for in a name, each with a space on both sides
  std::string_view about;
};

constexpr std::array kConcerns = std::to_array<Concern>({
    {" mask masks masked masking unmask unmasked lossmask ", "a mask"},
    {" weight weights weighted weighting ", "a weight"},
    {" train trains trained training trainable learn learned learned ", "what to train on"},
    {" loss losses ", "a loss"},
    {" tool tools toolcall toolcalls function functions ", "tools or functions"},
});

// These match only a whole name, so "image_id" is harmless.
constexpr std::array kConcernsByName = std::to_array<Concern>({
    {" image images video videos audio audios pixel_values pixel_values_videos input_features ",
     kMediaConcern},
    {" cu_seqlens seq_lens seq_lengths position_ids segment_ids sequence_ids document_ids doc_ids ",
     "where packed examples end"},
    {" prompt_len prompt_length ", "where the prompt ends"},
});

// These words matter only if the field's value is true or false.
constexpr std::string_view kVerdictWords =
    " label labels kto verdict correct correctness incorrect wrong right good bad chosen rejected accepted "
    "accept "
    "reject approved desirable undesirable preferred valid invalid verified safe unsafe helpful harmful "
    "harmless "
    "pass passed passes failed success successful solved resolved reward positive negative thumbs liked "
    "keep ";

bool is_listed(std::string_view words, const std::string& word) {
  return words.find(' ' + word + ' ') != std::string_view::npos;
}

// Splits a name into words. "lossMask", "Loss mask" and "loss_mask2" all give "loss" and "mask".
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto at = [&](size_t index) {
      return index < name.size() ? static_cast<unsigned char>(name[index]) : 0;
    };
    if (std::isalpha(at(i)) == 0) continue;
    const bool starts_camel_word =
        std::isupper(at(i)) != 0 && (std::islower(at(i - 1)) != 0 || std::islower(at(i + 1)) != 0);
    if (std::isalpha(at(i - 1)) == 0 || starts_camel_word) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(at(i)));
  }
  return words;
}

// This also accepts a boolean as text, as in a CSV file, and a list with one boolean for each reasoning step.
bool is_true_or_false(const ExactJson& value) {
  if (value.is_array()) return !value.empty() && value.front().is_boolean();
  if (value.is_string())
    return is_listed(" true false yes no 0 1 ", ascii_lower_case(value.get<std::string>()));
  return value.is_boolean() || (value.is_number() && (value == 0 || value == 1));
}

std::string_view concern_of(std::string_view name, const ExactJson& value) {
  const std::vector<std::string> words = words_of(name);
  const auto has_any = [&](std::string_view listed) {
    return std::ranges::any_of(words, [&](const std::string& word) { return is_listed(listed, word); });
  };
  for (const Concern& concern : kConcerns) {
    if (has_any(concern.words)) return concern.about;
  }
  std::string whole;
  for (const std::string& word : words) whole += (whole.empty() ? "" : "_") + word;
  for (const Concern& concern : kConcernsByName) {
    if (is_listed(concern.words, whole)) return concern.about;
  }
  if (has_any(kVerdictWords) && is_true_or_false(value)) return kVerdictConcern;
  const bool is_numbers = value.is_array() && !value.empty() && value.front().is_number();
  return has_any(" label labels target targets ") && is_numbers ? "the tokens to learn" : "";
}

}  // namespace

std::string UnreadField::name_if_harmless() const {
  if (!concern.empty()) {
    throw Error(
        "{} looks like {}, and neither strain nor the chat template reads it here. Remove it, or give "
        "--ignore_columns {} to train without it.",
        in_quotes(path), concern, in_quotes(name));
  }
  std::string general;
  bool is_index = false;
  for (const char letter : path.substr(0, path.rfind('.') + 1)) {
    if (!is_index && letter != '[') general += letter;
    is_index = letter == '[' || (is_index && letter != ']');
  }
  return general + path.substr(path.rfind('.') + 1);
}

UnreadField unread_field(const std::string& name, const Field& field, UnreadField::Place place) {
  return {name, field.path(), place, concern_of(name, field.value())};
}

void add_unread_members(const Field& object, UnreadField::Place place, std::vector<UnreadField>& unread) {
  for (const auto& [name, member] : object.members()) {
    if (!member.was_read() && !member.is_empty()) unread.push_back(unread_field(name, member, place));
  }
}

}  // namespace strain
