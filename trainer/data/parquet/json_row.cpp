#include "trainer/data/parquet/json_row.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <stdexcept>

#include "trainer/io/json_parser.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

template <class Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

// Returns nothing unless the array holds strings or bytes.
std::optional<std::string_view> bytes_at(const arrow::Array& array, int64_t at) {
  const arrow::Type::type type = array.type_id();
  if (arrow::is_binary_like(type)) return as<arrow::BinaryArray>(array).GetView(at);
  if (arrow::is_large_binary_like(type)) return as<arrow::LargeBinaryArray>(array).GetView(at);
  if (arrow::is_binary_view_like(type)) return as<arrow::BinaryViewArray>(array).GetView(at);
  return std::nullopt;
}

class JsonWriter {
 public:
  JsonWriter(std::string& json, int64_t max_bytes) : json_(json), max_bytes_(max_bytes) {}

  void value(const arrow::Array& array, int64_t at) {
    check_size(0);
    if (array.IsNull(at)) return put("null");
    if (const auto bytes = bytes_at(array, at)) return text(*bytes);
    switch (array.type_id()) {
      case arrow::Type::INT32:
        return put(fmt::format_int(as<arrow::Int32Array>(array).Value(at)).c_str());
      case arrow::Type::INT64:
        return put(fmt::format_int(as<arrow::Int64Array>(array).Value(at)).c_str());
      case arrow::Type::FLOAT:
        return real(as<arrow::FloatArray>(array).Value(at));
      case arrow::Type::DOUBLE:
        return real(as<arrow::DoubleArray>(array).Value(at));
      case arrow::Type::MAP:
        return map(as<arrow::MapArray>(array), at);
      case arrow::Type::LIST:
        return list(as<arrow::ListArray>(array), at);
      case arrow::Type::LARGE_LIST:
        return list(as<arrow::LargeListArray>(array), at);
      case arrow::Type::LIST_VIEW:
        return list(as<arrow::ListViewArray>(array), at);
      case arrow::Type::LARGE_LIST_VIEW:
        return list(as<arrow::LargeListViewArray>(array), at);
      case arrow::Type::FIXED_SIZE_LIST:
        return list(as<arrow::FixedSizeListArray>(array), at);
      case arrow::Type::STRUCT:
        return object(as<arrow::StructArray>(array), at);
      case arrow::Type::DICTIONARY:
        return value(*as<arrow::DictionaryArray>(array).dictionary(),
                     as<arrow::DictionaryArray>(array).GetValueIndex(at));
      case arrow::Type::EXTENSION:
        return extension(as<arrow::ExtensionArray>(array), at);
      default:
        return printed(array, at);
    }
  }

  bool has_dropped_nulls = false;

 private:
  void put(std::string_view bytes) { json_ += bytes; }

  void check_size(int64_t more_bytes) const {
    if (std::ssize(json_) + more_bytes > max_bytes_) {
      throw std::runtime_error(fmt::format("a row is larger than {} MiB", max_bytes_ >> 20));
    }
  }

  // Binary data, such as an image, becomes a placeholder. It is an error only if the task reads that column.
  void text(std::string_view bytes) {
    if (valid_utf8_bytes(bytes) < bytes.size()) return put(fmt::format(R"({{"bytes":{}}})", bytes.size()));
    check_size(std::ssize(bytes));
    json_ += '"';
    for (const char byte : bytes) {
      if (static_cast<unsigned char>(byte) < ' ') {
        put(fmt::format("\\u{:04x}", static_cast<int>(byte)));
      } else {
        if (byte == '"' || byte == '\\') json_ += '\\';
        json_ += byte;
      }
    }
    json_ += '"';
  }

  // A whole number gets ".0", so that it is still a float when the JSON is parsed.
  template <class Real>
  void real(Real number) {
    if (!std::isfinite(number)) return put("null");
    const std::string digits = fmt::to_string(number);
    put(digits);
    if (digits.find_first_of(".e") == std::string::npos) put(".0");
  }

  // Writes any other type as Arrow prints it. A decimal column becomes text, which keeps its trailing zeros,
  // but a decimal inside an object becomes a number.
  void printed(const arrow::Array& array, int64_t at) {
    const auto scalar = array.GetScalar(at);
    if (!scalar.ok()) throw std::runtime_error(scalar.status().message());
    const arrow::Type::type type = array.type_id();
    const bool is_bare = arrow::is_integer(type) || type == arrow::Type::BOOL ||
                         (arrow::is_decimal(type) && open_objects_ > 1);
    is_bare ? put((*scalar)->ToString()) : text((*scalar)->ToString());
  }

  void extension(const arrow::ExtensionArray& array, int64_t at) {
    const std::optional<std::string_view> json = bytes_at(*array.storage(), at);
    if (!json || array.extension_type()->extension_name() != "arrow.json") return value(*array.storage(), at);
    check_size(std::ssize(*json));
    if (JsonHandler checker; !walk_json(*json, checker)) {
      throw std::runtime_error(
          fmt::format("the JSON value {} is not valid: {}", in_quotes(*json), checker.fault));
    }
    put(*json);
  }

  template <class List>
  void list(const List& array, int64_t at) {
    json_ += '[';
    for (int64_t item = 0; item < array.value_length(at); ++item) {
      if (item > 0) json_ += ',';
      value(*array.values(), array.value_offset(at) + item);
    }
    json_ += ']';
  }

  void object(const arrow::StructArray& array, int64_t at) {
    const bool is_row = open_objects_++ == 0;
    json_ += '{';
    for (int field = 0; field < array.num_fields(); ++field) {
      if (!is_row && array.field(field)->IsNull(at)) {
        has_dropped_nulls = true;
      } else {
        member(array.type()->field(field)->name(), *array.field(field), at);
      }
    }
    json_ += '}';
    --open_objects_;
  }

  // A map whose keys are not strings becomes a list of its entries.
  void map(const arrow::MapArray& array, int64_t at) {
    if (!arrow::is_string(array.keys()->type_id())) return list(array, at);
    ++open_objects_;
    json_ += '{';
    for (int64_t entry = array.value_offset(at); entry < array.value_offset(at + 1); ++entry) {
      member(bytes_at(*array.keys(), entry).value_or(""), *array.items(), entry);
    }
    json_ += '}';
    --open_objects_;
  }

  void member(std::string_view key, const arrow::Array& array, int64_t at) {
    if (json_.back() != '{') json_ += ',';
    text(key);
    json_ += ':';
    value(array, at);
  }

  std::string& json_;
  int64_t max_bytes_;
  int open_objects_ = 0;
};

}  // namespace

bool write_json_row(const arrow::StructArray& rows, int64_t row, int64_t max_bytes, std::string& json) {
  JsonWriter writer(json, max_bytes);
  writer.value(rows, row);
  return writer.has_dropped_nulls;
}

}  // namespace strain
