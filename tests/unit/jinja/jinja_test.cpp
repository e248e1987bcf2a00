// Compares the Jinja engine with transformers' own Jinja environment.
#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/chat/jinja/python_json.h"
#include "trainer/chat/jinja/template.h"

namespace strain::test {
namespace {

// This must match FixedDate in oracle.py.
constexpr std::tm kNow{.tm_sec = 7, .tm_min = 5, .tm_hour = 14, .tm_mday = 9, .tm_mon = 2, .tm_year = 125};

struct Tally {
  int rendered = 0;     // both rendered the same text and marks
  int raised = 0;       // both raised an error
  int unsupported = 0;  // transformers rendered it, and strain said that it is not supported
};

void compare_one(const ExactJson& source, const ExactJson& variables, const ExactJson& expected,
                 std::optional<jinja::Template>& parsed, Tally& tally) {
  try {
    if (!parsed) parsed.emplace(source.get<std::string>());
    const jinja::Rendering ours = parsed->render(variables, kNow);
    const ExactJson result{{"text", ours.text}, {"marks", ours.marks}};
    if (result != expected) FAIL_CHECK("rendered " << result << "\nexpected " << expected);
    ++tally.rendered;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (!expected.is_null() && !message.ends_with(" is not supported"))
      FAIL_CHECK(message << "\nexpected " << expected);
    ++(expected.is_null() ? tally.raised : tally.unsupported);
  }
}

Tally compare_suite(const Command& suite) {
  const Command oracle{python(), "-B", source_dir() / "tests/unit/jinja/oracle.py"};
  const auto answer = ExactJson::parse(run_ok(oracle + suite, {.deadline = std::chrono::seconds(1500)}).out);
  Tally tally;
  for (const ExactJson& each : answer["templates"]) {
    INFO(each["name"] << ": " << each["source"].dump().substr(0, 1000));
    std::optional<jinja::Template> parsed;
    for (size_t i = 0; i < answer["variables"].size(); ++i) {
      INFO("with the variables number " << i);
      compare_one(each["source"], answer["variables"][i], each["results"][i], parsed, tally);
    }
  }
  std::printf("%s: %d equal, %d raised by both, %d not supported\n", suite.front().c_str(), tally.rendered,
              tally.raised, tally.unsupported);
  return tally;
}

TEST_CASE("every chat template that TRL ships renders as in transformers") {
  const Tally tally = compare_suite({"trl"});
  CHECK(tally.rendered > 5000);
  CHECK(tally.raised > 100);
  CHECK(tally.unsupported == 0);
}

TEST_CASE("Jinja's edge cases render as in transformers") {
  const Tally tally = compare_suite({"examples"});
  CHECK(tally.rendered > 20);
  CHECK(tally.raised > 20);
  CHECK(tally.unsupported == 0);
}

TEST_CASE("random expressions, scopes and white space render as in transformers") {
  const Tally tally = compare_suite({"generated", /*seed=*/"1", /*count=*/"4000"});
  CHECK(tally.rendered > 3000);
  CHECK(tally.unsupported < 80);
}

TEST_CASE("each character has Python's case, class and repr", "[full]") {
  const Tally tally = compare_suite({"characters"});
  CHECK(tally.rendered > 1000);
  CHECK(tally.raised + tally.unsupported == 0);
}

// Returns the rendered text, with brackets around each generation block.
std::string with_brackets(const std::string& source) {
  auto [text, marks] = jinja::Template(source).render(ExactJson::object(), kNow);
  for (size_t i = marks.size(); i-- > 0;) text.insert(marks[i], i % 2 == 0 ? "[" : "]");
  return text;
}

// transformers puts these marks where the enclosing macro or block began, so it cannot be the reference here.
TEST_CASE("a generation block keeps its place through macros, variables, joins and trims") {
  const std::string macro = "{% macro m() %} a{% generation %}b {% endgeneration %}{% endmacro %}";
  CHECK(with_brackets(macro + "x{{ m() }}{{ '<' + m() ~ '>' }}") == "x a[b ]< a[b ]>");
  CHECK(with_brackets(macro + "{% set v %}{{ m() }}{% endset %}{{ v | trim }}{{ v[:2] }}{{ v | length }}") ==
        "a[b] a4");
  CHECK(with_brackets(macro + "{{ [m(), m()] | join('-') }}{% set unused = m() %}") == " a[b ]- a[b ]");
  CHECK(with_brackets(macro + "{% generation %}x{{ m() }}{% endgeneration %}") == "[x ab ]");
  CHECK_THROWS_WITH(with_brackets(macro + "{{ m() | upper }}"), has("generation block with \"upper\""));
}

TEST_CASE("a template reports which variables and blocks it uses") {
  const jinja::Template plain(
      "{# tools #}{{ 'tools' ~ message.tools }}{% for x in y %}{{ strftime_now(x) }}{% endfor %}");
  CHECK_FALSE(plain.mentions("tools"));
  CHECK(plain.mentions("y"));
  CHECK(plain.mentions("strftime_now"));
  CHECK_FALSE(plain.has_generation_marks());
  CHECK(jinja::Template("{% if a %}{%- generation %}{% endgeneration %}{% endif %}").has_generation_marks());
}

TEST_CASE("JSON keeps its key order and its numbers") {
  ExactJson value = ExactJson::parse(R"({"z": [1.0, 1e-7, 1e16, 18446744073709551615], "a": "é\n"})");
  value["long"] = long_integer("-12345678901234567890123");
  const std::string dumped =
      R"({"z": [1.0, 1e-07, 1e+16, 18446744073709551615], "a": "é\n", "long": -12345678901234567890123})";
  CHECK(jinja::to_python_json(value) == dumped);
  const jinja::Template printer("{{ v | tojson }} {{ v.long }} {{ v.long is integer }} {{ v.long < 0 }}");
  CHECK(printer.render({{"v", value}}, kNow).text == dumped + " -12345678901234567890123 True True");
}

}  // namespace
}  // namespace strain::test
