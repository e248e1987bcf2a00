#include "trainer/data/files/record_stream.h"

#include "trainer/data/sampler.h"

namespace strain {

bool RecordStream::next(SourcedRecord& record) {
  for (; file_ < files_.size(); ++file_, read_of_file_ = 0, reader_.reset()) {
    const RecordRange range = ranges_.empty() ? RecordRange() : ranges_[file_];
    while (read_of_file_ < range.end) {
      if (sample_ && read_of_all_ == sample_->pool) return false;
      if (!reader_) {
        reader_ = open_records(files_[file_], hints_);
        reader_->source.kept_columns = columns_;
        source_ = std::make_shared<const RecordSource>(reader_->source);
      }
      const bool found = reader_->next(record.raw);
      for (const std::string& note : reader_->notes) notes_.try_emplace(note, file_);
      reader_->notes.clear();
      if (!found) break;
      if (read_of_file_++ < range.first || !is_in_sample(read_of_all_++)) continue;
      record.source = source_;
      record.file = file_;
      return true;
    }
  }
  return false;
}

bool RecordStream::is_in_sample(int64_t record) const {
  if (!sample_) return true;
  const int64_t place = Sampler(sample_->pool, sample_->seed).records_from(record, 1).front();
  return place >= sample_->first && place < sample_->end;
}

}  // namespace strain
