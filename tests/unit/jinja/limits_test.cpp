// Tests the Jinja engine's errors and limits, and that the limits leave room for legitimate templates.
#include <future>

#include "tests/support/catch.h"
#include "trainer/chat/jinja/template.h"

namespace strain::test {
namespace {

std::string rendered(const std::string& source, const ExactJson& variables = ExactJson::object()) {
  return jinja::Template(source).render(variables, {}).text;
}

std::string times(int count, const std::string& text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST_CASE("an error names its cause and its line") {
  const auto [source, message] = GENERATE(table<std::string, std::string>({
      {"{{ 'a", "a string is not closed"},
      {"{% if 1 %}", "ends inside a block"},
      {"{% endif %}", "unexpected \"endif\""},
      {"\xff", "not UTF-8"},
      {"{{ x.y }}", "\"x\" is undefined"},
      {"{{ 'a' + {}.content }}", "\"content\" is undefined"},
      {"{{ raise_exception('Roles must alternate') }}", "raises the error \"Roles must alternate\""},
      {"{{ 1 | from_json }}", "no filter named \"from_json\""},
      {"{{ 'a' | wordwrap }}", "\"wordwrap\" is not supported"},
      {"{{ 'a'.swapcase() }}", "\"swapcase\" is not supported"},
      {"{% include 'a' %}", "the tag \"include\" is not supported"},
      {"{% for a in [] recursive %}{% endfor %}", "a recursive loop is not supported"},
      {"{{ 2 ** 64 }}", "beyond 64 bits is not supported"},
      {"{{ {}.items }}", "printing a function is not supported"},
  }));
  CHECK_THROWS_WITH(rendered("a\r\n{# b\n #}" + source), has("line 3: ") && has(message));
}

TEST_CASE("a template that would use up time, memory or the stack is stopped") {
  const auto repeatedly = [](const std::string& body) {
    return "{% set n = namespace(a='x', b=[1]) %}{% for i in range(9999) %}" + body + "{% endfor %}";
  };
  const std::string doubled =
      "{% set n = namespace(a=[1]) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}";
  const auto [source, message] = GENERATE_COPY(table<std::string, std::string>({
      {"{{ " + times(100'000, "(") + times(100'000, ")") + " }}", "nested more than 100 deep"},
      {times(1000, "{% if 1 %}"), "nested more than 100 deep"},
      {"{{ 1" + times(100'000, " * 1") + " }}", "recurses too deeply"},
      {times(2'000'000, " "), "larger than 1 MiB"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recurses too deeply"},
      {repeatedly("{% for j in range(9999) %}{% endfor %}"), "too many steps"},
      {repeatedly("{% set n.a = n.a + n.a %}"), "too much memory"},
      {repeatedly("{% set n.b = n.b + n.b %}"), "too much memory"},
      {repeatedly("{% set n.b = [n.b] %}"), "nested more than 200 deep"},
      {repeatedly("{% set n.b = n.b | select %}"), "nested more than 200 deep"},
      {doubled + "{{ n.a == n.a }}", "too many steps"},
      {doubled + "{{ n.a | tojson }}", "too many steps"},
      {"{{ 'ab' * 2 ** 62 }}", "too much memory"},
      {"{{ '%2000000000s' % 1 }}", "too much memory"},
      {"{% set n = namespace() %}{% set n.g = [n] | map(attribute='g') | map('list') %}{{ n.g | list }}",
       "reads from itself"},
  }));
  CAPTURE(source.substr(0, 200));
  CHECK_THROWS_WITH(rendered(source), has(message));
}

TEST_CASE("namespaces may form a cycle or a long chain") {
  CHECK(rendered("{% set n = namespace() %}{% set n.a = n %}{% for i in range(100000) %}{% set n.a = "
                 "namespace(a=n.a) %}{% endfor %}ok") == "ok");
}

TEST_CASE("variables that are nested too deeply or are not UTF-8 are refused") {
  CHECK_THROWS_WITH(rendered("{{ v }}", {{"v", ExactJson::parse(times(500, "[") + times(500, "]"))}}),
                    has("nested more than 200 deep"));
  CHECK_THROWS_WITH(rendered("{{ v }}", {{"v", "a\xff"}}), has("not UTF-8"));
}

TEST_CASE("the limits leave room to scan a long conversation once for each of its messages") {
  const ExactJson variables{{"messages", std::vector<ExactJson>(1500, {{"role", "user"}, {"content", "a"}})}};
  CHECK(rendered("{% for a in messages %}{% for b in messages %}{% if b.role != a.role %}x{% endif %}{% "
                 "endfor %}{{ a.content }}{% endfor %}",
                 variables) == times(1500, "a"));
}

// A naive substring search would take hours on each of these.
TEST_CASE("a template can look for one long text in another") {
  const std::string half(4'000'000, 'a');
  const ExactJson texts{
      {"whole", half + half + "b."}, {"part", half + 'b'}, {"many", std::string(half.size(), 'c') + 'a'}};
  CHECK(rendered("{{ part in whole }} {{ part + 'b' in whole }} {{ whole.rfind(part + 'b') }}", texts) ==
        "True False -1");
  CHECK(rendered("{{ whole.split(part)[0] | length }}", texts) == "4000000");
  CHECK(rendered("{{ whole.replace(part, '-').lstrip(many) }}", texts) == "-.");
}

TEST_CASE("threads can share a template") {
  const jinja::Template sum(
      "{% set n = namespace(a='') %}{% for i in range(2000) %}{% set n.a = n.a[:3] ~ v %}{% endfor %}{{ n.a "
      "}}");
  std::vector<std::future<std::string>> results(8);
  for (int i = 0; i < 8; ++i)
    results[i] = std::async(std::launch::async, [&, i] { return sum.render({{"v", i}}, {}).text; });
  for (int i = 0; i < 8; ++i) CHECK(results[i].get() == times(4, std::to_string(i)));
}

}  // namespace
}  // namespace strain::test
