// Supervised fine-tuning: the model learns a conversation's answers, or the tokens that the record labels.
#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "trainer/chat/chat.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/columns/pretokenized.h"
#include "trainer/data/encoder.h"
#include "trainer/data/files/column_names.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

class SftEncoder : public Encoder {
 public:
  SftEncoder(const Recipe& recipe, const Tokenizer& tokenizer)
      : limit_(recipe.max_seq_length.value()),
        recipe_(recipe),
        tokenizer_(tokenizer),
        chat_(tokenizer, recipe.chat_template, recipe.chat_date) {}

  Grouping grouping() const override { return recipe_.packing ? Grouping::kPack : Grouping::kNone; }

  ReadingHints hints() const override {
    std::vector<std::string> columns = list_columns();
    columns.insert(columns.end(), {"prompt", "completion", "instruction", "input", "output", "question",
                                   "answer", "response", "text", "input_ids"});
    return {columns};
  }

  std::string settings() const override {
    std::set<std::string> ignored;
    for (const std::string& name : recipe_.ignore_columns) ignored.insert(folded(name));
    return fmt::format("sft {} {} {} {} {}", limit_, recipe_.packing, chat_.fingerprint(),
                       recipe_.assistant_only_loss,
                       ExactJson(ignored).dump(-1, ' ', false, ExactJson::error_handler_t::replace));
  }

  Encoded encode(const Record& record) const override {
    Encoded result;
    if (std::optional<PretokenizedRecord> ready = read_pretokenized(record, recipe_.ignore_columns)) {
      for (const UnreadField& field : ready->unread) result.unread.push_back(field.name_if_harmless());
      for (Labelled& example : ready->examples) add(std::move(example), result);
      return result;
    }
    const SftRecord read = conversations_of(record, recipe_);
    result.unread = read.unread_by(chat_);
    if (read.text) add(whole_text(*read.text), result);
    for (const Conversation& conversation : read.conversations) {
      const auto [ids, is_answer, notes] = chat_.encode(conversation, !recipe_.assistant_only_loss);
      for (const std::string& note : notes) result.record_notes.push_back({note, "examples"});
      Labelled example{ids, ids};
      for (size_t i = 0; i < ids.size(); ++i) {
        if (!is_answer[i]) example.labels[i] = kNoLabel;
      }
      add(std::move(example), result);
    }
    return result;
  }

 private:
  // As in TRL, the text ends with the EOS token, and all of it is learned.
  Labelled whole_text(std::string text) const {
    if (!tokenizer_.roles().eos) {
      throw Error("the tokenizer has no eos_token to end a text with. Set one in tokenizer_config.json.");
    }
    if (const std::string_view eos = tokenizer_.token(*tokenizer_.roles().eos); !text.ends_with(eos))
      text += eos;
    const std::vector<int32_t> ids = tokenizer_.encode(text);
    return {ids, ids};
  }

  void add(Labelled whole, Encoded& result) const {
    std::vector<int32_t> ids = std::move(whole.ids);
    std::vector<int32_t> labels = std::move(whole.labels);
    // The first token's label does not count, since no earlier token can predict it.
    const auto has_labels = [&] {
      return labels.size() > 1 &&
             std::any_of(labels.begin() + 1, labels.end(), [](int32_t id) { return id != kNoLabel; });
    };
    if (!has_labels()) return result.record_notes.push_back({kLeftOut, "examples that have no labels"});
    if (std::ssize(ids) > limit_) {
      ids.resize(limit_);
      labels.resize(limit_);
      if (!has_labels()) {
        return result.record_notes.push_back(
            {kLeftOut,
             fmt::format("examples that have no labels within {} tokens (--max_seq_length)", limit_)});
      }
      result.record_notes.push_back({"cut", fmt::format("examples to {} tokens (--max_seq_length)", limit_)});
    }
    // Each position is labelled with the token that follows it.
    labels.erase(labels.begin());
    labels.push_back(kNoLabel);
    result.examples.push_back({.source = std::move(ids), .labels = std::move(labels)});
  }

  int64_t limit_;
  Recipe recipe_;
  const Tokenizer& tokenizer_;
  ChatFormat chat_;
};

class Sft : public Task {
 public:
  Sft() : Task({.name = "sft", .renders_chat = true, .balances_experts = true}, ModelKind::kDecoder) {}

  std::vector<std::string_view> flags(const Recipe& /*recipe*/) const override {
    return {"--chat_template_date", "--assistant_only_loss", "--ignore_columns", "--packing"};
  }

  Recipe recipe_for(const Selection& records, Recipe recipe) const override {
    recipe.packing = recipe.packing && !records.is_held_out;
    return recipe;
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<SftEncoder>(recipe, tokenizer);
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, or raise --max_seq_length";
  }

  std::vector<std::string> changes_since_first_release(const Recipe& /*recipe*/) const override {
    return {"renders the model's own chat template", "keeps the key order and numbers of JSON",
            "obeys more fields of a conversation"};
  }
};

}  // namespace

const Task& sft_task() {
  static const Sft task;
  return task;
}

}  // namespace strain
