#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/cli/commands.h"
#include "trainer/io/input_lines.h"
#include "trainer/io/unicode.h"
#include "trainer/pretrained/locate.h"
#include "trainer/report/console.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

void tokenize(Job& job, const TokenizeFlags& flags) {
  Commits commits;
  const Tokenizer tokenizer(locate_tokenizer(job, flags.model, commits));
  for_each_input_line([&](int64_t number, std::string_view line) {
    const std::string_view value = without_leading_space(line);
    if (value.empty()) return;
    // A line of brackets would take many times its size to parse.
    nlohmann::json text;
    if (!value.starts_with('[') && !value.starts_with('{'))
      text = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!text.is_string()) {
      throw Error(
          "standard input, line {}: {} is not a JSON string. Put each text in double quotes, as jq -R does.",
          number, in_quotes(line));
    }
    write_output(nlohmann::json(tokenizer.encode(text.get_ref<const std::string&>())).dump() + '\n');
  });
}

}  // namespace strain
