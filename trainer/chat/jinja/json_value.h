// Converts between JSON and a template's values.
#pragma once

#include "trainer/chat/jinja/function.h"
#include "trainer/io/exact_json.h"

namespace strain::jinja {

// The result refers to the strings in `json`, which must outlive it.
Value from_json(const ExactJson& json, int depth = 0);

// Implements transformers' "tojson" filter, which takes the options of Python's json.dumps.
Value to_json(const Value& value, Arguments& options);

}  // namespace strain::jinja
