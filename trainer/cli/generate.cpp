#include "trainer/generate/generate.h"

#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "trainer/chat/chat.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/pretrained.h"
#include "trainer/data/conversation.h"
#include "trainer/data/records.h"
#include "trainer/io/input_lines.h"
#include "trainer/io/unicode.h"
#include "trainer/kernels/random.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

// From a prompt to the model's input, and from its tokens to the answer.
class Prompter {
 public:
  Prompter(const GenerateFlags& flags, const Pretrained& pretrained, const Console& console)
      : flags_(flags), pretrained_(pretrained), console_(console) {
    if (pretrained.model.objective == Objective::kMasked) {
      throw Error(
          "{}: a masked language model does not generate text. strain evaluate --task mlm measures one.",
          flags.model.model_name_or_path);
    }
    DecodingChoices choices = flags.decoding;
    if (choices.task == "sft" || !flags.recipe.chat_template.empty())
      chat_.emplace(pretrained.tokenizer, flags.recipe.chat_template, flags.recipe.chat_date);
    // Training's tasks need no settings of their own.
    const bool trained_for =
        choices.task == "sft" || choices.task == "clm" || choices.task == "summarization";
    if (trained_for && !tasks().has(choices.task)) choices.task.clear();
    decoding_ = pretrained.decoding(choices);
    if (chat_) std::ranges::copy(chat_->end_of_turn_ids(), std::back_inserter(decoding_.end_tokens));
    console.notes(decoding_.notes);
    if (flags.decoding.task.empty() && !chat_ && !pretrained.tokenizer.chat_template().empty()) {
      console.note("prompts are continued as plain text; --task sft puts them in the model's chat format");
    }
  }

  const Decoding& decoding() const { return decoding_; }

  // A line of standard input is a record if it is a JSON object, and otherwise the prompt's text.
  std::vector<int32_t> encode_line(std::string_view line, int64_t number) {
    if (!looks_like_record(line)) return encode(line, number);
    try {
      return encode_record(line, number);
    } catch (const Error& error) {
      throw Error("standard input, line {}: {}", number, error.what());
    }
  }

  std::vector<int32_t> encode(std::string_view prompt, int64_t number,
                              ExactJson variables = ExactJson::object()) const {
    std::string text = flags_.recipe.source_prefix + std::string(prompt);
    if (flags_.recipe.source_prefix.empty() && !text.starts_with(decoding_.prefix))
      text.insert(0, decoding_.prefix);
    if (number == 1) mention_task(text);
    const Tokenizer& tokenizer = pretrained_.tokenizer;
    std::vector<int32_t> ids =
        chat_ ? chat_->generation_prompt({.messages = {{"user", text}}, .variables = std::move(variables)})
              : tokenizer.encode(text);
    const int64_t most = flags_.recipe.max_source_length;
    if (pretrained_.model.objective == Objective::kSeq2Seq && std::ssize(ids) > most) {
      console_.note(fmt::format("prompt {} was cut from {} tokens to --max_source_length {}", number,
                                ids.size(), most));
      ids = tokenizer.encode(text, most);
    }
    if (ids.empty()) throw Error("prompt {} has no tokens. Give it some text.", number);
    return ids;
  }

  std::string line(std::vector<int32_t> ids) const {
    if (std::ranges::count(decoding_.end_tokens, ids.back()) > 0) ids.pop_back();
    std::string text = pretrained_.tokenizer.readable(ids);
    if (flags_.json)
      return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    std::ranges::replace_if(
        text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
    return text;
  }

 private:
  static bool looks_like_record(std::string_view line) {
    line = trimmed(line);
    return line.starts_with('{') && without_leading_space(line.substr(1)).starts_with('"');
  }

  std::vector<int32_t> encode_record(std::string_view line, int64_t number) {
    const std::optional<ExactJson> values = parse_exact_json(line);
    if (!values)
      throw Error(
          "it starts as a JSON record, but is not a valid one. Correct it, or give it with --prompt.");
    Record record{.line = number, .values = *values};
    for (const auto& [column, value] : values->items()) record.columns.push_back(column);
    SftRecord read = prompt_of(record);
    Conversation& conversation = read.conversations.front();
    const bool is_text =
        std::exchange(conversation.kind, Conversation::Kind::kMessages) == Conversation::Kind::kCompletion;
    if (!is_text && !chat_)
      throw Error("the record is a conversation. Give --task sft to use the model's chat template.");
    // Nothing is learnt here, so no unread field is a reason to stop.
    for (UnreadField& field : read.unread) field.concern = {};
    std::vector<std::string> unread;
    if (chat_) unread = read.unread_by(*chat_);
    if (!chat_) std::ranges::transform(read.unread, std::back_inserter(unread), &UnreadField::pass);
    for (const std::string& name : unread) {
      if (unread_.insert(name).second)
        console_.note(fmt::format("standard input: did not read {}", in_quotes(name)));
    }
    if (!is_text) return chat_->generation_prompt(conversation);
    return encode(conversation.messages.front().text(), number, conversation.variables);
  }

  Fields tasks() const { return pretrained_.config.child("task_specific_params"); }

  void mention_task(std::string_view text) const {
    if (!flags_.decoding.task.empty()) return;
    for (const std::string& task : tasks().keys()) {
      const std::string prefix = tasks().child(task).text("prefix", "");
      if (prefix.empty() || !text.starts_with(prefix)) continue;
      console_.note(
          fmt::format("the model has settings of its own for such prompts; --task {} uses them", task));
    }
  }

  const GenerateFlags& flags_;
  const Pretrained& pretrained_;
  const Console& console_;
  std::optional<ChatFormat> chat_;
  Decoding decoding_;
  std::set<std::string> unread_;  // the fields that the user has been told of
};

}  // namespace

void generate(Job& job, const GenerateFlags& flags) {
  const Console console(job);
  // Generation is not divided among tasks, and srun gives each of them the same standard input.
  if (const std::optional<Launch> launch = launch_of_several(); launch && launch->rank != 0) {
    return console.note(
        fmt::format("{} started {} tasks, and only the first answers prompts; task {} ends here",
                    launch->launcher, launch->size, launch->rank));
  }
  console.notes(flags.notes);
  const std::unique_ptr<Device> device =
      start_computing(job, choose_device(job, flags.model.use_cpu), flags.precision, /*tf32=*/false);
  console.notes(vet_kernels(job, *device, flags.precision));
  const Pretrained pretrained(locate_model(job, flags.model), flags.model, std::nullopt, flags.seed);
  console.notes(pretrained.notes);
  Prompter prompter(flags, pretrained, console);
  const Plan plan = plan_inference(pretrained.model.units, flags.precision, padding_for(device->is_gpu()));
  Parameters parameters(pretrained.model.units, plan, *device, 0, pretrained.weights);
  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  Inference inference(pretrained.model, parameters, *device, *communicator);

  const auto answer = [&](std::vector<int32_t> prompt, int64_t number) {
    const TokenLists ids{std::move(prompt)};
    const std::array keys{derive(flags.seed, number)};
    console.say("{}", prompter.line(continue_prompts(inference, prompter.decoding(), ids, keys)[0]));
  };
  for (int64_t number = 1; number <= std::ssize(flags.prompts); ++number) {
    answer(prompter.encode(flags.prompts[number - 1], number), number);
  }
  if (!flags.prompts.empty()) return;
  for_each_input_line(
      [&](int64_t number, std::string_view line) { answer(prompter.encode_line(line, number), number); });
}

}  // namespace strain
