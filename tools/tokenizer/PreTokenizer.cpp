#include "tools/tokenizer/PreTokenizer.h"

#include "support/Error.h"
#include "tools/tokenizer/ByteAlphabet.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Metaspace.h"

namespace mpk {
namespace {

/// GPT-2's rule for words, which ByteLevel implies.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The Punctuation step has a table of its own, from Unicode 8, and adds ASCII's symbols. This
/// takes out the marks that have come since, and puts back the two that have left the category.
constexpr std::string_view kPunctuation =
    R"([[!-/:-@\[-`{-~\x{166D}\x{111C9}\p{P}]&&[^\x{61D}\x{9FD}\x{A76}\x{C77}\x{C84}\x{1B4E})"
    R"(\x{1B4F}\x{1B7D}-\x{1B7F}\x{2E43}-\x{2E5D}\x{10D6E}\x{10EAD}\x{10F55}-\x{10F89})"
    R"(\x{113D4}-\x{1145D}\x{11660}-\x{116B9}\x{1183B}-\x{11FFF}\x{12FF1}\x{12FF2})"
    R"(\x{16D6D}-\x{16FE2}\x{1E5FF}-\x{1E95F}]])";

/// The Whitespace step's words. Its \w is that of Unicode, which Oniguruma's is not quite.
constexpr std::string_view kWordsAndSymbols =
    R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]+)"
    R"(|[^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}\s]+)";

/// Cuts around the matches of a pattern, its delimiters.
struct Split {
  /// What becomes of a delimiter.
  enum class Behavior { Contiguous, Isolated, MergedWithNext, MergedWithPrevious, Removed };

  bool joins(bool leftDelimits, bool rightDelimits) const {
    if (behavior == Behavior::MergedWithNext)
      return leftDelimits && !rightDelimits;
    if (behavior == Behavior::MergedWithPrevious)
      return !leftDelimits && rightDelimits;
    return behavior == Behavior::Contiguous && leftDelimits == rightDelimits;
  }

  void operator()(const Fragment &fragment, const PreTokenizer::Sink &sink) const {
    std::vector<Pattern::Part> parts = pattern.partition(fragment.text());
    auto delimits = [&](size_t part) { return parts[part].isMatch != inverts; };
    for (size_t first = 0, last = 0; first < parts.size(); first = ++last) {
      while (last + 1 < parts.size() && joins(delimits(last), delimits(last + 1)))
        ++last;
      if (behavior != Behavior::Removed || !delimits(first))
        sink(fragment.slice({parts[first].text.begin(), parts[last].text.end()}));
    }
  }

  Pattern pattern;
  Behavior behavior = Behavior::Isolated;
  /// The delimiters are what lies between the matches.
  bool inverts = false;
};

Split::Behavior readBehavior(const JsonValue &step) {
  using enum Split::Behavior;
  std::string name = supportedChoice(
      step, "behavior",
      {"Contiguous", "Isolated", "MergedWithNext", "MergedWithPrevious", "Removed"});
  return name == "Contiguous"           ? Contiguous
         : name == "MergedWithNext"     ? MergedWithNext
         : name == "MergedWithPrevious" ? MergedWithPrevious
         : name == "Removed"            ? Removed
                                        : Isolated;
}

/// Each step that only cuts is a Split with some pattern.
Split readSplit(const JsonValue &step, std::string_view type) {
  using enum Split::Behavior;
  auto regex = [&](std::string_view source) { return Pattern::regex(source, step.place()); };
  if (type == "CharDelimiterSplit")
    return {Pattern::literal(readCharacter(step.at("delimiter"))), Removed};
  if (type == "Digits")
    return {regex(R"(\p{N})"), readFlag(step, "individual_digits") ? Isolated : Contiguous};
  if (type == "Punctuation")
    return {regex(kPunctuation), step.find("behavior") ? readBehavior(step) : Isolated};
  if (type == "Whitespace")
    return {regex(kWordsAndSymbols), Removed, true};
  if (type == "WhitespaceSplit")
    return {regex(R"(\s)"), Removed};
  return {readPattern(step), readBehavior(step), readFlag(step, "invert")};
}

} // namespace

PreTokenizer::PreTokenizer(const JsonValue &file, std::optional<bool> addsPrefixSpace)
    : origin(file.place()) {
  for (const JsonValue &step : stepsOf(file.find("pre_tokenizer"), "pretokenizers")) {
    std::string type =
        supportedChoice(step, "type",
                        {"ByteLevel", "CharDelimiterSplit", "Digits", "Metaspace", "Punctuation",
                         "Sequence", "Split", "Whitespace", "WhitespaceSplit"});
    if (type == "ByteLevel")
      addByteLevel(step, addsPrefixSpace);
    else if (type == "Metaspace")
      addMetaspace(step);
    else
      steps.emplace_back(readSplit(step, type));
  }
}

void PreTokenizer::addByteLevel(const JsonValue &step, std::optional<bool> addsPrefixSpace) {
  if (addsPrefixSpace.value_or(step.at("add_prefix_space").boolean()))
    steps.emplace_back([](Fragment fragment, const Sink &sink) {
      if (!fragment.text().starts_with(' '))
        fragment.prepend(" ");
      sink(std::move(fragment));
    });
  if (readFlag(step, "use_regex", true))
    steps.emplace_back(Split{Pattern::regex(kByteLevelWords, step.place())});
  steps.emplace_back([](Fragment fragment, const Sink &sink) {
    fragment.respell(spellBytes);
    sink(std::move(fragment));
  });
}

void PreTokenizer::addMetaspace(const JsonValue &step) {
  Metaspace options(step);
  steps.emplace_back([options, space = Pattern::literal(" ")](Fragment fragment, const Sink &sink) {
    fragment.replace(space, options.marker);
    bool wantsMarker = options.prepend == Metaspace::Prepend::Always ||
                       (options.prepend == Metaspace::Prepend::First && fragment.beginsInput());
    if (wantsMarker && !fragment.text().starts_with(options.marker))
      fragment.prepend(options.marker);
    sink(std::move(fragment));
  });
  if (options.splits)
    steps.emplace_back(Split{Pattern::literal(options.marker), Split::Behavior::MergedWithNext});
}

void PreTokenizer::split(Fragment fragment, const Sink &sink) const {
  size_t given = fragment.text().size();
  // The bytes that have reached each step, and the sink.
  std::vector<size_t> arrived(steps.size() + 1);
  std::function<void(size_t, Fragment)> runFrom = [&](size_t step, Fragment part) {
    if (part.text().empty())
      return;
    arrived[step] += part.text().size();
    if (arrived[step] > mostGrownFrom(given))
      throw BadInput("{}: pre_tokenizer: it makes more than {} bytes of a text of {}", origin,
                     mostGrownFrom(given), given);
    if (step == steps.size())
      return sink(std::move(part));
    steps[step](std::move(part), [&](Fragment next) { runFrom(step + 1, std::move(next)); });
  };
  runFrom(0, std::move(fragment));
}

} // namespace mpk
