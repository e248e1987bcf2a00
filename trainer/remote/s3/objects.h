#pragma once

#include <string>

#include "trainer/remote/origin.h"

namespace strain::remote {

// Returns the origin for an s3:// URL. A model consists of the objects directly under the prefix, and a data
// set of all objects under it. Data files are chosen as fetch_data_files describes. S3 has no commits, so a
// hash of the objects' names, sizes and ETags serves as one.
Origin s3_origin(const std::string& url, ContentKind kind);

}  // namespace strain::remote
