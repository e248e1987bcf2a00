// Runs nlohmann's SAX parser, within strain's limits and with errors that give the file, line and column.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "trainer/io/text_reader.h"

namespace strain {

// Receives the parser's events. This base class stores nothing and only limits the nesting. An event handler
// that returns false stops the parser, which counts as an error if it has also set `fault`.
class JsonHandler : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool key(std::string& /*name*/) override { return true; }

  bool binary(binary_t& /*value*/) final { return false; }
  bool start_object(size_t /*size*/) final { return enter(true); }
  bool start_array(size_t /*size*/) final { return enter(false); }
  bool end_object() final { return leave(); }
  bool end_array() final { return leave(); }
  bool parse_error(size_t byte, const std::string& token, const nlohmann::json::exception& error) final;

  std::string fault;

  // The number of bytes read so far, which must stay within the limit for one record. A handler that walks
  // through many records resets it at each.
  int64_t record_bytes = 0;

 protected:
  // Returns the number of open objects and lists. Inside open() and close(), it does not count the one that
  // is being opened or closed.
  size_t depth() const { return depth_; }

  virtual bool open(bool /*is_object*/) { return true; }
  virtual void close() {}

 private:
  bool enter(bool is_object);
  bool leave();

  size_t depth_ = 0;
};

// Passes `text` to the handler, and returns whether it is exactly one valid value.
bool walk_json(std::string_view text, JsonHandler& handler);

// Passes the object, list or string at the cursor to the handler, and moves past it or to where the handler
// stops. Appends those bytes to `copy` unless that is null. Throws if the JSON is invalid.
void walk_json(TextReader& text, JsonHandler& handler, std::string* copy = nullptr);

// Skips white space. Returns false at the end of the file.
bool skip_json_space(TextReader& text);

// Throws unless an object starts at the cursor.
void expect_json_object(const TextReader& text);

// Throws an error that says the file's JSON is invalid at the cursor.
[[noreturn]] void refuse_json(const TextReader& text, std::string_view cause);

}  // namespace strain
