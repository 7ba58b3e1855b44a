#include "tools/tokenizer/Normalizer.h"

#include "support/Error.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Unicode.h"

namespace mpk {
namespace {

Normalizer::Step readStrip(const JsonValue &step) {
  bool left = step.at("strip_left").boolean();
  bool right = step.at("strip_right").boolean();
  return [=](Fragment &fragment) {
    std::string_view text = fragment.text();
    size_t begin = left ? unicode::skipSpaceRight(text, 0) : 0;
    size_t end = right ? unicode::skipSpaceLeft(text, text.size(), begin) : text.size();
    fragment = fragment.slice(text.substr(begin, end - begin));
  };
}

Normalizer::Step readStep(const JsonValue &step) {
  std::string type = supportedChoice(
      step, "type",
      {"Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Prepend", "Replace", "Sequence", "Strip"});
  if (type == "Lowercase")
    return [](Fragment &fragment) { fragment.respell(unicode::lowercase); };
  if (type == "Prepend")
    return [prefix = readShortText(step.at("prepend"))](Fragment &fragment) {
      fragment.prepend(prefix);
    };
  if (type == "Replace")
    return [pattern = readPattern(step), content = readShortText(step.at("content"))](
               Fragment &fragment) { fragment.replace(pattern, content); };
  if (type == "Strip")
    return readStrip(step);
  unicode::NormalForm form = {.compatible = type.starts_with("NFK"),
                              .composed = type.ends_with('C')};
  return [form](Fragment &fragment) {
    fragment.respell([form](std::string_view text) { return unicode::normalize(text, form); });
  };
}

} // namespace

Normalizer::Normalizer(const JsonValue &file) : origin(file.place()) {
  for (const JsonValue &step : stepsOf(file.find("normalizer"), "normalizers"))
    steps.push_back(readStep(step));
}

Fragment Normalizer::normalize(Fragment fragment) const {
  size_t given = fragment.text().size();
  for (const Step &step : steps) {
    step(fragment);
    if (fragment.text().size() > mostGrownFrom(given))
      throw BadInput("{}: normalizer: it makes more than {} bytes of a text of {}", origin,
                     mostGrownFrom(given), given);
  }
  return fragment;
}

} // namespace mpk
