#pragma once

#include <memory>
#include <string>

#include "trainer/remote/origin.h"

namespace strain::remote {

// Opens a model or data set on the hub that HF_ENDPOINT names. Downloads are checked against their hashes.
std::unique_ptr<Source> open_repository(const std::string& name, ContentKind kind, const Notify& notify);

}  // namespace strain::remote
