// Helpers for the tables of flags. Each parser throws an Error that names the flag if the value is wrong.
#pragma once

#include "trainer/config/options.h"
#include "trainer/config/words.h"

// Makes an Option::apply that sets a member of Arguments. `value` is an expression that uses `given`.
#define SET(member, value) [](Arguments& arguments, const Given& given) { arguments.member = (value); }

// Makes an Option::apply that appends to a list.
#define ADD(member, value) [](Arguments& arguments, const Given& given) { arguments.member.push_back(value); }

namespace strain::config {

// `expected` completes the sentence "Make it ...".
[[noreturn]] void reject(const Given& given, std::string_view expected);

double number(const Given& given, const Range& range);
int64_t count(const Given& given, const Range& range = kCount);
bool boolean(const Given& given);

// Returns a name or a path, which must not be empty.
std::string name(const Given& given);

// Returns a branch, tag or commit. "main" becomes the empty string, which is also a local folder's revision.
std::string revision(const Given& given);

// These return a whole number of steps, or a fraction of all steps if the value is below 1. An interval
// cannot be 0.
double steps_or_fraction(const Given& given, double lowest);
double interval(const Given& given);

// Returns one of the space-separated words of `supported`. `unsupported` lists the choices that only
// transformers has, which get a message of their own.
std::string choice(const Given& given, std::string_view supported, std::string_view unsupported = "");

// Records that a required flag is missing, unless an earlier mistake is already about that flag.
void report_missing(Arguments& arguments, std::string_view flag, std::string_view example);

std::vector<std::string> task_names(TaskList tasks);

}  // namespace strain::config
