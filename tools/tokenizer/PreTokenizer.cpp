#include "tools/tokenizer/PreTokenizer.h"

#include "tools/tokenizer/Fields.h"

namespace mpk {
namespace {

/// GPT-2's rule for words, which ByteLevel implies.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

bool isByteLevel(const JsonValue &step) { return step.at("type").string() == "ByteLevel"; }

} // namespace

PreTokenizer::PreTokenizer(const JsonValue &file) {
  std::vector<JsonValue> steps = stepsOf(file.find("pre_tokenizer"), "pretokenizers");
  for (const JsonValue &step : steps) {
    cuts.push_back(readCut(step));
    // A later step would see the vocabulary's spelling of the bytes, not the text.
    if (isByteLevel(step) && &step != &steps.back())
      step.refuse("ByteLevel is supported only as the last step");
  }
  if (steps.empty() || !isByteLevel(steps.back()))
    file.refuse("pre_tokenizer has no ByteLevel step; only byte-level BPE is supported");
}

PreTokenizer::Cut PreTokenizer::readCut(const JsonValue &step) {
  std::string type = supportedChoice(step, "type", {"ByteLevel", "Digits", "Sequence", "Split"});
  if (type == "Split")
    return readSplit(step);
  if (type == "Digits")
    return {Pattern::regex(readFlag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)",
                           step.place())};
  Cut cut;
  cut.addsPrefixSpace = step.at("add_prefix_space").boolean();
  if (readFlag(step, "use_regex", true))
    cut.pattern = Pattern::regex(kByteLevelWords, step.place());
  return cut;
}

PreTokenizer::Cut PreTokenizer::readSplit(const JsonValue &step) {
  JsonValue pattern = step.at("pattern");
  std::optional<JsonValue> literal = pattern.find("String");
  Cut cut{literal ? Pattern::literal(literal->string(), pattern.place())
                  : Pattern::regex(pattern.at("Regex").string(), pattern.place())};
  if (supportedChoice(step, "behavior", {"Isolated", "Removed"}) == "Removed") {
    cut.keepsMatches = readFlag(step, "invert");
    cut.keepsGaps = !cut.keepsMatches;
  }
  return cut;
}

void PreTokenizer::split(std::string_view text, std::span<const Cut> cuts, const WordSink &sink) {
  if (text.empty())
    return;
  if (cuts.empty())
    return sink(text);

  const Cut &cut = cuts.front();
  std::string prefixed;
  if (cut.addsPrefixSpace && text[0] != ' ') {
    prefixed = ' ' + std::string(text);
    text = prefixed;
  }
  auto pass = [&](std::string_view part, bool kept) {
    if (kept)
      split(part, cuts.subspan(1), sink);
  };
  if (cut.pattern) {
    for (std::string_view match : cut.pattern->findAll(text)) {
      size_t gap = match.data() - text.data();
      pass(text.substr(0, gap), cut.keepsGaps);
      pass(match, cut.keepsMatches);
      text.remove_prefix(gap + match.size());
    }
  }
  pass(text, cut.keepsGaps);
}

} // namespace mpk
