#pragma once

#include <map>
#include <set>

#include "trainer/chat/chat.h"
#include "trainer/data/encoder.h"
#include "trainer/pretrained/pretrained.h"
#include "trainer/report/console.h"

namespace strain {

// Turns the prompts of `strain generate` into the model's input, and the generated tokens into an answer.
// Prompts are numbered from 1 for messages.
class Prompter {
 public:
  // Throws if the model cannot generate text. The flags and the model must outlive it.
  Prompter(const GenerateFlags& flags, const Pretrained& pretrained, const Console& console);

  const Decoding& decoding() const { return decoding_; }

  // `variables` are for the chat template.
  std::vector<int32_t> encode(std::string_view prompt, int64_t number,
                              ExactJson variables = ExactJson::object());

  // A line of standard input is a record if it is a JSON object, and otherwise the prompt's text.
  std::vector<int32_t> encode_line(std::string_view line, int64_t number);

  // Returns the columns in which a record of --input_file may have its prompt.
  std::vector<std::string> columns() const;

  // The caller adds the file and the line to any Error.
  std::vector<int32_t> encode_file_record(const Record& record, int64_t number, std::string_view file);

  // Returns what was done to the file's records, each with a count.
  std::vector<std::string> take_file_notes(std::string_view file, int64_t record_count);

  // Returns the text of the generated tokens, without the end token.
  std::string answer(std::vector<int32_t> ids) const;

  // Returns the answer as one line, which is a JSON string with --json.
  std::string answer_line(std::vector<int32_t> ids) const;

 private:
  std::vector<int32_t> encode_record(const Record& record, int64_t number, std::string_view origin);
  Fields task_settings() const { return pretrained_.config.child("task_specific_params"); }
  void mention_task_settings(std::string_view text) const;

  const GenerateFlags& flags_;
  const Pretrained& pretrained_;
  Console console_;
  std::optional<ChatFormat> chat_;
  Decoding decoding_;
  std::set<std::string> reported_fields_;  // the unread fields that the user has been told of
  std::map<RecordNote, int64_t> file_notes_;
};

}  // namespace strain
