#include <charconv>
#include <optional>

#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/pipeline/byte_alphabet.h"
#include "trainer/tokenizer/pipeline/metaspace.h"
#include "trainer/tokenizer/pipeline/regex.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

using Tokens = std::vector<std::string>;
using DecoderStep = std::function<void(Tokens&)>;

size_t total_bytes(const Tokens& tokens) {
  size_t bytes = 0;
  for (const std::string& token : tokens) bytes += token.size();
  return bytes;
}

void fuse(Tokens& tokens) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  tokens = {std::move(text)};
}

void put_spaces_between(Tokens& tokens) {
  for (size_t i = 1; i < tokens.size(); ++i) tokens[i].insert(0, " ");
}

// Turns byte-level characters back into bytes. A token with characters outside that alphabet, which an added
// token may have, is left unchanged.
void read_byte_alphabet(Tokens& tokens) {
  for (std::string& token : tokens) {
    std::string bytes;
    bool is_in_alphabet = true;
    for_characters(token, [&](char32_t code, std::string_view /*bytes*/) {
      is_in_alphabet = is_in_alphabet && code < kByteOfCharacter.size() && kByteOfCharacter[code] >= 0;
      if (is_in_alphabet) bytes += static_cast<char>(kByteOfCharacter[code]);
    });
    if (is_in_alphabet) token = std::move(bytes);
  }
  fuse(tokens);
  tokens.front() = repaired_utf8(tokens.front());
}

// Returns the byte that a token such as <0x0A> stands for, or nullopt for any other token.
std::optional<char> byte_of(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token.back() != '>') return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void read_byte_tokens(Tokens& tokens) {
  Tokens result;
  std::string bytes;
  const auto finish = [&] {
    if (valid_utf8_bytes(bytes) < bytes.size()) {
      result.insert(result.end(), bytes.size(), "\uFFFD");
    } else if (!bytes.empty()) {
      result.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : tokens) {
    if (const std::optional<char> byte = byte_of(token)) {
      bytes += *byte;
    } else {
      finish();
      result.push_back(std::move(token));
    }
  }
  finish();
  tokens = std::move(result);
}

DecoderStep join_word_pieces(const JsonView& spec) {
  return [prefix = spec["prefix"].text(), cleans = spec["cleanup"].flag(true)](Tokens& tokens) {
    for (std::string& token : tokens) {
      if (&token != tokens.data())
        token.starts_with(prefix) ? token.erase(0, prefix.size()) : token.insert(0, " ");
      if (!cleans) continue;
      clean_up_spaces(token);
      replace_all(token, " do not", " don't");
    }
  };
}

DecoderStep strip(const JsonView& spec) {
  if (spec["content"].text().empty()) spec.refuse_damaged("the \"content\" of Strip is empty");
  return [content = spec["content"].text(), start = spec["start"].id(),
          stop = spec["stop"].id()](Tokens& tokens) {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      for (int32_t i = 0; i < start && rest.starts_with(content); ++i) rest.remove_prefix(content.size());
      for (int32_t i = 0; i < stop && rest.ends_with(content); ++i) rest.remove_suffix(content.size());
      token = std::string(rest);
    }
  };
}

DecoderStep make_decoder_step(const JsonView& spec) {
  const std::string& type = spec["type"].text();
  if (type == "Metaspace") return Metaspace(spec);
  if (type == "WordPiece") return join_word_pieces(spec);
  if (type == "ByteLevel") return read_byte_alphabet;
  if (type == "ByteFallback") return read_byte_tokens;
  if (type == "Fuse") return fuse;
  if (type == "Strip") return strip(spec);
  if (type != "Replace") spec.refuse_unsupported("the decoder", type);
  return [pattern = Regex(spec["pattern"]), content = inserted_text(spec["content"])](Tokens& tokens) {
    for (std::string& token : tokens) token = pattern.replace(token, content);
  };
}

}  // namespace

Decoder make_decoder(const JsonView& spec) {
  std::vector<DecoderStep> steps;
  if (spec.is_null()) steps.emplace_back(put_spaces_between);
  for (const JsonView& step : steps_of(spec, "decoders")) steps.push_back(make_decoder_step(step));
  return [steps = std::move(steps), limit = GrowthLimit(spec, "decoder")](Tokens tokens) {
    const size_t input_bytes = total_bytes(tokens);
    for (const DecoderStep& step : steps) {
      step(tokens);
      limit.check(input_bytes, total_bytes(tokens));
    }
    fuse(tokens);
    return std::move(tokens.front());
  };
}

void clean_up_spaces(std::string& text) {
  for (const std::string_view spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    replace_all(text, spaced, without_trailing_space(spaced.substr(1)));
  }
}

}  // namespace strain::text
