#include "trainer/data/parquet/module.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/properties.h>

#include <cmath>
#include <stdexcept>

#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr int64_t kBatchRows = 128;
constexpr int64_t kBufferBytes = 1 << 18;

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

template <class Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

// Writes values as JSON. What JSON has no type for, such as a date, becomes the text that Arrow prints.
class JsonWriter {
 public:
  JsonWriter(std::string& json, int64_t max_bytes) : json_(json), max_bytes_(max_bytes) {}

  void value(const arrow::Array& array, int64_t at) {
    check_size(0);
    if (array.IsNull(at)) return put("null");
    switch (array.type_id()) {
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return text(as<arrow::BinaryArray>(array).GetView(at));
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return text(as<arrow::LargeBinaryArray>(array).GetView(at));
      case arrow::Type::STRING_VIEW:
      case arrow::Type::BINARY_VIEW:
        return text(as<arrow::BinaryViewArray>(array).GetView(at));
      case arrow::Type::INT32:
        return put(fmt::format_int(as<arrow::Int32Array>(array).Value(at)).c_str());
      case arrow::Type::INT64:
        return put(fmt::format_int(as<arrow::Int64Array>(array).Value(at)).c_str());
      case arrow::Type::FLOAT:
        return real(as<arrow::FloatArray>(array).Value(at));
      case arrow::Type::DOUBLE:
        return real(as<arrow::DoubleArray>(array).Value(at));
      case arrow::Type::LIST:
      case arrow::Type::MAP:
        return list(as<arrow::ListArray>(array), at);
      case arrow::Type::LARGE_LIST:
        return list(as<arrow::LargeListArray>(array), at);
      case arrow::Type::FIXED_SIZE_LIST:
        return list(as<arrow::FixedSizeListArray>(array), at);
      case arrow::Type::STRUCT:
        return object(as<arrow::StructArray>(array), at);
      case arrow::Type::DICTIONARY:
        return value(*as<arrow::DictionaryArray>(array).dictionary(),
                     as<arrow::DictionaryArray>(array).GetValueIndex(at));
      case arrow::Type::EXTENSION:
        return value(*as<arrow::ExtensionArray>(array).storage(), at);
      default:
        const std::string printed = checked(array.GetScalar(at))->ToString();
        const bool is_bare = arrow::is_integer(array.type_id()) || array.type_id() == arrow::Type::BOOL;
        return is_bare ? put(printed) : text(printed);
    }
  }

 private:
  void put(std::string_view bytes) { json_ += bytes; }

  void check_size(int64_t more_bytes) const {
    if (std::ssize(json_) + more_bytes > max_bytes_) {
      throw std::runtime_error(fmt::format("a row is larger than {} MiB", max_bytes_ >> 20));
    }
  }

  // Bytes that are not text, such as an image, are a fault only in a column that the task reads.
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

  template <class Real>
  void real(Real number) {
    put(std::isfinite(number) ? fmt::to_string(number) : "null");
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
    json_ += '{';
    for (int field = 0; field < array.num_fields(); ++field) {
      if (field > 0) json_ += ',';
      text(array.type()->field(field)->name());
      json_ += ':';
      value(*array.field(field), at);
    }
    json_ += '}';
  }

  std::string& json_;
  int64_t max_bytes_;
};

class ArrowRows : public ParquetRows {
 public:
  ArrowRows(int descriptor, int64_t max_row_bytes) : max_row_bytes_(max_row_bytes) {
    attempt([&] { open(descriptor); });
  }

  bool next(std::string& json) override {
    bool found = false;
    attempt([&] {
      while (!batch_ || row_ == batch_->length()) {
        const std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next());
        if (!batch) return;
        batch_ = checked(batch->ToStructArray());
        row_ = 0;
      }
      JsonWriter(json, max_row_bytes_).value(*batch_, row_++);
      found = true;
    });
    return found;
  }

 private:
  template <class Work>
  void attempt(const Work& work) {
    try {
      if (failure.empty()) work();
    } catch (const std::exception& error) {
      failure = without_trailing_space(error.what());
      failure.resize(std::min(failure.find('\n'), failure.size()));
      if (failure.ends_with('.')) failure.pop_back();
      if (failure.empty()) failure = "Arrow gives no cause";
    }
  }

  // By default Arrow reads whole row groups ahead, and one may be all of the file.
  void open(int descriptor) {
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    pages.enable_buffered_stream();
    pages.set_buffer_size(kBufferBytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows(/*use_threads=*/false);
    rows.set_pre_buffer(false);
    rows.set_batch_size(kBatchRows);
    parquet::arrow::FileReaderBuilder builder;
    const int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    check(builder.Open(checked(arrow::io::ReadableFile::Open(own, pages.memory_pool())), pages));
    file_ = checked(builder.memory_pool(pages.memory_pool())->properties(rows)->Build());
    batches_ = checked(file_->GetRecordBatchReader());
  }

  int64_t max_row_bytes_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::StructArray> batch_;
  int64_t row_ = 0;
};

}  // namespace
}  // namespace strain

extern "C" [[gnu::visibility("default")]] strain::ParquetRows* strain_open_parquet_1(int descriptor,
                                                                                     int64_t max_row_bytes) {
  return new strain::ArrowRows(descriptor, max_row_bytes);
}
