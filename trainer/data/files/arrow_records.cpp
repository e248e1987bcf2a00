#include "trainer/data/files/arrow_records.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <optional>
#include <system_error>
#include <utility>

#include "runtime/error.h"
#include "trainer/data/parquet/module.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 1 << 16;

std::optional<ArrowFormat> format_shown_by(std::string_view head) {
  if (head.starts_with("PAR1\x15")) return ArrowFormat::kParquet;
  if (head.starts_with({"ARROW1\0\0", 8})) return ArrowFormat::kIpcFile;
  if (head.starts_with("\xff\xff\xff\xff")) return ArrowFormat::kIpcStream;
  return std::nullopt;
}

// Loads the module from lib/strain, in the build tree or the installation. It is never unloaded.
ArrowRows::Open* load_module(const fs::path& file, const char* format) {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {STRAIN_INSTALLED_MODULES, "../lib/strain"}) {
    const fs::path module = (programs / folder / "parquet.so").lexically_normal();
    if (!is_present(module)) continue;
    void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (void* open = library ? dlsym(library, ArrowRows::kOpenSymbol) : nullptr) {
      return reinterpret_cast<ArrowRows::Open*>(open);
    }
    throw Error(
        "{}: cannot read {}: {}. Put Apache Arrow's libraries on LD_LIBRARY_PATH, or convert the file "
        "to JSON Lines.",
        file.string(), format, dlerror());
  }
  throw Error(
      "{}: this strain has no Parquet module. Build it where Apache Arrow or pyarrow is installed, or "
      "convert the file to JSON Lines.",
      file.string());
}

using TemporaryFile = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

// Decompresses to a temporary file that only its owner can read. Parquet is read from its end, which a
// compressed stream does not allow.
TemporaryFile unpack(InputFile& file, Decompressor& decompressor) {
  TemporaryFile copy(std::tmpfile());
  std::string bytes;
  do {
    bytes = decompressor.read(file, kChunkBytes);
    if (!copy || std::fwrite(bytes.data(), 1, bytes.size(), copy.get()) != bytes.size() ||
        std::fflush(copy.get()) != 0) {
      throw Error("{}: cannot unpack it to a temporary file: {}. Unpack it with gunzip or unzstd.",
                  file.path().string(), std::generic_category().message(errno));
    }
  } while (!bytes.empty());
  std::rewind(copy.get());
  return copy;
}

class ArrowRecords : public RecordReader {
 public:
  // `format` applies only if the file's first bytes do not identify it.
  ArrowRecords(const fs::path& path, ArrowFormat format, bool notes_padding) : notes_padding_(notes_padding) {
    source = {.name = path, .counts_rows = true};
    InputFile file(path, kDataRole);
    std::string head = file.read(kChunkBytes);
    TemporaryFile unpacked;
    if (const auto decompressor = Decompressor::open(head)) {
      unpacked = unpack(file, *decompressor);
      head.resize(std::fread(head.data(), 1, head.size(), unpacked.get()));
    }
    if (!format_shown_by(head)) file.refuse_foreign_format(head);
    format = format_shown_by(head).value_or(format);
    format_name_ = format == ArrowFormat::kParquet ? "Parquet" : "Arrow";
    const int descriptor = unpacked ? fileno(unpacked.get()) : file.descriptor();
    rows_.reset(load_module(path, format_name_)(descriptor, format, kMaxTextBytes));
  }

  bool next(RawRecord& record) override {
    record = {{.line = ++row_}};
    const bool found = rows_->next(record.bytes);
    if (rows_->has_dropped_nulls && std::exchange(notes_padding_, false)) {
      notes.emplace_back(
          "null fields of structs are left out as Arrow's padding; a column of the JSON type keeps its "
          "nulls");
    }
    if (found || rows_->failure.empty()) return found;
    throw Error("{}{}: cannot read it as {}: {}. Check that the file is complete, or write it again.",
                source.name, row_ > 1 ? ", from " + source.place(row_) : "", format_name_, rows_->failure);
  }

 private:
  bool notes_padding_;
  const char* format_name_;
  std::unique_ptr<ArrowRows> rows_;
  int64_t row_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_arrow(const fs::path& file, const ReadingHints& hints) {
  std::optional<ArrowFormat> format = format_shown_by(InputFile(file, kDataRole).read(8));
  const std::string ending = format_ending(file);
  if (ending == ".parquet") format = ArrowFormat::kParquet;
  if (ending == ".arrow") format = ArrowFormat::kIpcStream;
  // A task that reads one column of text never looks into a struct, so it needs no note about dropped nulls.
  return format ? std::make_unique<ArrowRecords>(file, *format, !hints.one_column) : nullptr;
}

}  // namespace strain
