#include "trainer/data/files/record_stream.h"

namespace strain {

bool RecordStream::next(SourcedRecord& record) {
  for (; file_ < files_.size(); ++file_) {
    if (!reader_) {
      reader_ = open_records(files_[file_], hints_);
      source_ = std::make_shared<const RecordSource>(reader_->source);
    }
    const bool found = reader_->next(record.raw);
    for (const std::string& note : reader_->notes) notes_.try_emplace(note, file_);
    reader_->notes.clear();
    if (found) {
      record.source = source_;
      record.file = file_;
      return true;
    }
    reader_.reset();
  }
  return false;
}

}  // namespace strain
