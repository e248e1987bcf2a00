#include "trainer/tasks/pair_encoder.h"

#include <set>

#include "runtime/error.h"
#include "trainer/data/task_rules.h"

namespace strain {

PairEncoder::PairEncoder(const Recipe& recipe, const Tokenizer& tokenizer)
    : recipe_(recipe),
      limit_(recipe.max_seq_length.value()),
      tokenizer_(tokenizer),
      chat_(tokenizer, recipe.chat_template, recipe.chat_date) {}

std::string PairEncoder::settings() const {
  std::string text = fmt::format("{} {} {} {} {}", recipe_.task->traits.name, limit_, chat_.fingerprint(),
                                 recipe_.pairs.max_prompt_length.value_or(0), recipe_.pairs.keeps_end);
  for (const std::string& column : recipe_.ignore_columns) text += fmt::format(" {:?}", column);
  return text;
}

std::array<PairEncoder::Ids, 2> PairEncoder::whole_ids(const PreferencePair& pair, Encoded& result) const {
  result.unread = pair.record.unread_by(chat_);
  std::array<Ids, 2> sequences;
  std::set<std::string> notes;
  for (size_t side = 0; side < sequences.size(); ++side) {
    const Conversation& conversation = pair.record.conversations[side];
    if (is_plain_text(pair)) {
      std::string answer = conversation.messages[1].text();
      const std::string_view eos = tokenizer_.token(tokenizer_.roles().eos.value_or(-1));
      if (!answer.ends_with(eos)) answer += eos;
      sequences.at(side) = tokenizer_.encode(conversation.messages[0].text() + answer);
    } else {
      ChatEncoding encoding = chat_.encode(conversation, /*learns_everything=*/true);
      sequences.at(side) = std::move(encoding.ids);
      notes.merge(encoding.notes);
    }
    if (sequences.at(side).empty()) throw Error("an answer gives no tokens. Remove the record.");
  }
  if (sequences[0] == sequences[1]) notes.emplace("found the same answer chosen and rejected in");
  for (const std::string& note : notes) result.record_notes.push_back({note, "pairs"});
  return sequences;
}

PairEncoder::Ids PairEncoder::prompt_ids(const PreferencePair& pair) const {
  Conversation prompt = pair.record.conversations[0];
  if (is_plain_text(pair)) return tokenizer_.encode(prompt.messages[0].text());
  if (pair.prompt_messages == 0) {
    throw Error(
        "the pair has no prompt: its two conversations differ from their first message on. Give both the "
        "same "
        "prompt, or remove the record.");
  }
  prompt.messages.resize(pair.prompt_messages);
  return chat_.generation_prompt(prompt);
}

Example PairEncoder::joined(const std::array<Ids, 2>& sequences) {
  Example example{.source = sequences[0], .lengths = {std::ssize(sequences[0]), std::ssize(sequences[1])}};
  example.source.insert(example.source.end(), sequences[1].begin(), sequences[1].end());
  return example;
}

// As in supervised fine-tuning, a plain prompt goes through a chat template only if the user has chosen one.
bool PairEncoder::is_plain_text(const PreferencePair& pair) const {
  return pair.record.conversations[0].kind == Conversation::Kind::kCompletion &&
         (pair.is_implicit || recipe_.chat_template.empty());
}

}  // namespace strain
