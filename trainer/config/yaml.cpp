#include "trainer/config/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/error.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// With aliases, a short file can stand for a tree of any size.
constexpr size_t kMaxYamlNodes = 50'000, kMaxYamlBytes = 16 << 20, kMaxYamlDepth = 32;

// yaml-cpp's own tree can hold cycles and knows no merge keys, so ours is built from the parser's events.
class YamlBuilder : public YAML::EventHandler {
 public:
  YamlBuilder(const std::string& name, std::vector<std::string>& notes) : name_(name), notes_(notes) {}

  YamlNode root;

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.line = mark.line + 1}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    if (valid_utf8_bytes(value) < value.size() || value.find('\0') != std::string::npos)
      throw YAML::Exception(mark, "this text has an escape that strain cannot read");
    add({.kind = YamlNode::Kind::kScalar, .text = value, .line = mark.line + 1}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) throw YAML::Exception(mark, "this alias lies inside its own anchor");
    YamlNode copy = found->second;
    copy.line = mark.line + 1;
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(YamlNode::Kind::kList, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(YamlNode::Kind::kMapping, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  [[noreturn]] static void fail(const YamlNode& node, const char* cause) {
    YAML::Mark mark;
    mark.line = node.line - 1;
    throw YAML::Exception(mark, cause);
  }

  static void check_tag(const YAML::Mark& mark, const std::string& tag) {
    const bool is_standard = tag.starts_with("tag:yaml.org,2002:") && tag.find("python") == std::string::npos;
    if (tag.size() > 1 && !is_standard) throw YAML::Exception(mark, "strain does not know the tag " + tag);
  }

  void open(YamlNode::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(mark, tag);
    if (open_.size() == kMaxYamlDepth) throw YAML::Exception(mark, "the values are nested too deeply");
    open_.emplace_back(YamlNode{.kind = kind, .line = mark.line + 1}, anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.is_mapping()) node.children = paired(std::move(node.children));
    add(std::move(node), anchor);
  }

  // Turns alternating keys and values into values that know their keys.
  std::vector<YamlNode> paired(std::vector<YamlNode> items) {
    std::vector<YamlNode> values, merged;
    std::map<std::string, size_t> indexes;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      YamlNode &key = items[i], &value = items[i + 1];
      if (!key.is_scalar()) fail(key, "a key must be a word");
      if (key.text == "<<") {
        for (const YamlNode& source : value.is_list() ? value.children : std::vector{value}) {
          if (!source.is_mapping()) fail(key, "only mappings can be merged");
          merged.insert(merged.end(), source.children.begin(), source.children.end());
        }
        continue;
      }
      value.key = key.text;
      value.line = key.line;
      const auto [index, is_new] = indexes.try_emplace(value.key, values.size());
      if (is_new) values.emplace_back();
      if (!is_new) {
        notes_.push_back(fmt::format("{}, line {}: {} has no effect, because line {} sets it again", name_,
                                     values[index->second].line, excerpt(value.key), value.line));
      }
      values[index->second] = std::move(value);
    }
    for (YamlNode& value : merged) {
      if (indexes.try_emplace(value.key).second) values.push_back(std::move(value));
    }
    return values;
  }

  // Counts a node again at each level that holds it, which bounds the work as well as the tree.
  bool fits(const YamlNode& node, size_t depth) {
    bytes_ += node.key.size() + node.text.size();
    return ++nodes_ <= kMaxYamlNodes && bytes_ <= kMaxYamlBytes && depth <= kMaxYamlDepth &&
           std::ranges::all_of(node.children, [&](const YamlNode& child) { return fits(child, depth + 1); });
  }

  void add(YamlNode node, YAML::anchor_t anchor) {
    if (!fits(node, open_.size())) fail(node, "the file is too large once its aliases are written out");
    if (anchor != YAML::NullAnchor) anchored_[anchor] = node;
    if (open_.empty()) {
      root = std::move(node);
    } else {
      open_.back().first.children.push_back(std::move(node));
    }
  }

  const std::string& name_;
  std::vector<std::string>& notes_;
  std::vector<std::pair<YamlNode, YAML::anchor_t>> open_;  // the lists and mappings that have not ended yet
  std::map<YAML::anchor_t, YamlNode> anchored_;
  size_t nodes_ = 0, bytes_ = 0;
};

// Names the causes that cannot be seen in an editor, or that yaml-cpp's message does not suggest.
std::string cause_of(const YAML::Exception& error, const std::string& text) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR)
    return "a quotation mark on or before this line is never closed";
  const std::vector<std::string> lines = split(text, '\n');
  for (int index = error.mark.line; index >= std::max(0, error.mark.line - 1); --index) {
    const std::string_view line = index < std::ssize(lines) ? std::string_view(lines[index]) : "";
    if (line.starts_with("```")) return "a Markdown fence (```) is not YAML";
    if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos)
      return "this line or the one before is indented with a tab, and YAML allows only spaces";
    if (line.find(":\u00a0") != std::string_view::npos)
      return "this line or the one before has a no-break space after its key";
  }
  return excerpt(error.msg);
}

}  // namespace

const YamlNode* YamlNode::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &YamlNode::key);
  return found == children.end() || found->is_null() ? nullptr : &*found;
}

std::string YamlNode::json() const {
  if (is_null()) return "null";
  if (is_scalar()) {
    std::string word = ascii_lower_case(text);
    if (word == "true" || word == "false") return word;
    const std::optional<double> number = to_number(text);
    return number ? fmt::format("{}", *number) : nlohmann::json(text).dump();
  }
  std::vector<std::string> items;
  items.reserve(children.size());
  for (const YamlNode& child : children)
    items.push_back(is_list() ? child.json()
                              : fmt::format("{}: {}", nlohmann::json(child.key).dump(), child.json()));
  return is_list() ? '[' + join(items) + ']' : '{' + join(items) + '}';
}

YamlNode parse_yaml(std::string text, const std::string& name, std::vector<std::string>& notes) {
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  const int last_line = 1 + static_cast<int>(std::ranges::count(without_trailing_space(text), '\n'));
  // yaml-cpp overlooks a quotation mark that is never closed if the text ends with a line break. The rest of
  // the file would then become one value, so a comment is added to end it.
  text.erase(text.find_last_not_of(" \t") + 1);
  if (text.ends_with('\n')) text += '#';
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    YamlBuilder first(name, notes), second(name, notes);
    parser.HandleNextDocument(first);
    if (parser.HandleNextDocument(second) && (!second.root.is_null() || parser)) {
      throw Error(
          "{}, line {}: this does not belong to the document above it. Check the indentation, and remove any "
          "---.",
          name, std::min(second.root.line, last_line));
    }
    return std::move(first.root);
  } catch (const YAML::Exception& error) {
    throw Error("{}, line {}: {}. Correct the YAML.", name, std::clamp(error.mark.line + 1, 1, last_line),
                cause_of(error, text));
  }
}

}  // namespace strain::config
