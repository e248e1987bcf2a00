#pragma once

#include <string>

#include "trainer/io/exact_json.h"

namespace strain::jinja {

// Returns the same text as Python's json.dumps(value, ensure_ascii=False).
std::string to_python_json(const ExactJson& value);

}  // namespace strain::jinja
