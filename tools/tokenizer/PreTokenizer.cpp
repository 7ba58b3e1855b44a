#include "tools/tokenizer/PreTokenizer.h"

#include "runtime/support/Error.h"
#include "tools/tokenizer/ByteAlphabet.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Metaspace.h"

namespace mpk {
namespace {

/// GPT-2's rule for words, which ByteLevel implies.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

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

Split readSplit(const JsonValue &step) {
  using enum Split::Behavior;
  std::string name = supportedChoice(
      step, "behavior",
      {"Contiguous", "Isolated", "MergedWithNext", "MergedWithPrevious", "Removed"});
  Split::Behavior behavior = name == "Contiguous"           ? Contiguous
                             : name == "MergedWithNext"     ? MergedWithNext
                             : name == "MergedWithPrevious" ? MergedWithPrevious
                             : name == "Removed"            ? Removed
                                                            : Isolated;
  return {readPattern(step), behavior, readFlag(step, "invert")};
}

Split readDigits(const JsonValue &step) {
  bool individual = readFlag(step, "individual_digits");
  return {Pattern::regex(individual ? R"(\p{N})" : R"(\p{N}+)", step.place())};
}

} // namespace

PreTokenizer::PreTokenizer(const JsonValue &file, std::optional<bool> addsPrefixSpace)
    : origin(file.place()) {
  for (const JsonValue &step : stepsOf(file.find("pre_tokenizer"), "pretokenizers")) {
    std::string type =
        supportedChoice(step, "type", {"ByteLevel", "Digits", "Metaspace", "Sequence", "Split"});
    if (type == "ByteLevel")
      addByteLevel(step, addsPrefixSpace);
    else if (type == "Metaspace")
      addMetaspace(step);
    else
      steps.emplace_back(type == "Digits" ? readDigits(step) : readSplit(step));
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
