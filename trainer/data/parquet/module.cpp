#include "trainer/data/parquet/module.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <fcntl.h>
#include <parquet/arrow/reader.h>
#include <parquet/properties.h>

#include <stdexcept>

#include "trainer/data/parquet/json_row.h"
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

class BatchRows : public ArrowRows {
 public:
  BatchRows(int descriptor, ArrowFormat format, int64_t max_row_bytes)
      : format_(format), max_row_bytes_(max_row_bytes) {
    attempt([&] {
      const int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
      file_ = checked(arrow::io::ReadableFile::Open(own, arrow::system_memory_pool()));
      format == ArrowFormat::kParquet ? open_parquet() : open_ipc();
    });
  }

  bool next(std::string& json) override {
    bool found = false;
    attempt([&] {
      while (!batch_ || row_ == batch_->length()) {
        const std::shared_ptr<arrow::RecordBatch> batch = next_batch();
        if (!batch) return;
        // Arrow uses an IPC file's buffers as they are stored, so a damaged offset would point outside them.
        if (format_ != ArrowFormat::kParquet) check(batch->ValidateFull());
        batch_ = checked(batch->ToStructArray());
        row_ = 0;
      }
      has_dropped_nulls |= write_json_row(*batch_, row_++, max_row_bytes_, json);
      found = true;
    });
    return found;
  }

 private:
  // Runs `work`, and stores any exception in `failure`, because none may leave the module.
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

  // By default Arrow reads whole row groups ahead, and one row group may be the entire file.
  void open_parquet() {
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    pages.enable_buffered_stream();
    pages.set_buffer_size(kBufferBytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows(/*use_threads=*/false);
    rows.set_pre_buffer(false);
    rows.set_batch_size(kBatchRows);
    rows.set_arrow_extensions_enabled(true);  // for the JSON columns of writers other than Arrow
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(file_, pages));
    parquet_ = checked(builder.memory_pool(pages.memory_pool())->properties(rows)->Build());
    batches_ = checked(parquet_->GetRecordBatchReader());
  }

  void open_ipc() {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = arrow::system_memory_pool();
    options.use_threads = false;
    if (format_ == ArrowFormat::kIpcFile) {
      ipc_file_ = checked(arrow::ipc::RecordBatchFileReader::Open(file_, options));
    } else {
      check(file_->Seek(0));
      batches_ = checked(arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    }
  }

  // Returns null after the last batch.
  std::shared_ptr<arrow::RecordBatch> next_batch() {
    if (ipc_file_) {
      if (next_index_ == ipc_file_->num_record_batches()) return nullptr;
      return checked(ipc_file_->ReadRecordBatch(next_index_++));
    }
    std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next());
    if (!batch && format_ == ArrowFormat::kIpcStream) check_stream_end();
    return batch;
  }

  // Arrow accepts a stream that was cut between two batches, and ignores anything after the end mark.
  void check_stream_end() const {
    constexpr std::string_view kEndMark("\xff\xff\xff\xff\0\0\0\0", 8);
    const int64_t size = checked(file_->GetSize());
    if (checked(file_->Tell()) < size) throw std::runtime_error("more bytes follow the end of the stream");
    if (checked(file_->ReadAt(size - std::ssize(kEndMark), std::ssize(kEndMark)))->ToString() != kEndMark) {
      throw std::runtime_error("the stream lacks its end mark");
    }
  }

  ArrowFormat format_;
  int64_t max_row_bytes_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::RecordBatchReader> batches_;  // for Parquet and for an IPC stream
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> ipc_file_;
  int next_index_ = 0;
  std::shared_ptr<arrow::StructArray> batch_;
  int64_t row_ = 0;
};

}  // namespace
}  // namespace strain

extern "C" [[gnu::visibility("default")]] strain::ArrowRows* strain_open_arrow_rows_2(
    int descriptor, strain::ArrowFormat format, int64_t max_row_bytes) {
  return new strain::BatchRows(descriptor, format, max_row_bytes);
}
