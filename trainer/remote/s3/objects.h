#pragma once

#include <string>

#include "trainer/remote/origin.h"

namespace strain::remote {

// Objects in S3 as a source for the cache: a model's are those just below a prefix, a data set's all below
// it, and data files are as for fetch_data_files. Their commit is a hash of their names, sizes and ETags.
Origin s3_origin(const std::string& url, ContentKind kind);

}  // namespace strain::remote
