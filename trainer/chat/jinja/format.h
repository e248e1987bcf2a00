// Python's two ways of formatting values into a string.
#pragma once

#include "trainer/chat/jinja/function.h"

namespace strain::jinja {

// Evaluates `pattern % values`.
Value format_with_percent(const Value& pattern, const Value& values);

// Evaluates `pattern.format(arguments)`.
Value format_with_braces(const Value& pattern, Arguments& arguments);

}  // namespace strain::jinja
