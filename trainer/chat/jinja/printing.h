// Converts values to text as Python does.
#pragma once

#include <string>

#include "trainer/chat/jinja/value.h"

namespace strain::jinja {

// Implements Python's str(), except that Markup stays Markup. An undefined value gives an empty string.
Value to_text(const Value& value);

Value to_repr(const Value& value);

// Returns the shortest text that parses back to the same number, such as 1.0, 1e+16 or inf.
std::string float_repr(double number);

// Returns the value as Markup, escaping it for HTML unless it is Markup already.
Value escape_html(const Value& value);

}  // namespace strain::jinja
