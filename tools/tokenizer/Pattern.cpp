#include "tools/tokenizer/Pattern.h"

#include "runtime/support/Error.h"
#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <pcre2.h>

namespace mpk {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describeError(int error) {
  std::array<char, 256> message = {};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR *>(message.data()), message.size());
  return message.data();
}

/// Rewrites an Oniguruma pattern for PCRE2, one construct at a time.
class Translator {
public:
  Translator(std::string_view source, std::string_view place) : rest(source), place(place) {}

  std::string translate() {
    while (!rest.empty()) {
      if (rest[0] == '\\')
        escape();
      else if (inClass)
        classMember();
      else if (rest[0] == '[')
        openClass();
      else if (rest.starts_with("(?i:"))
        caselessGroup();
      else if (rest.starts_with("(?") || rest.starts_with("(*"))
        openSpecialGroup();
      else if (rest[0] == '{')
        repetition();
      else if (rest[0] == '^' || rest[0] == '$')
        refuse(rest.substr(0, 1));
      else
        copy(1);
    }
    return result;
  }

private:
  void escape() {
    char name = rest.size() > 1 ? rest[1] : '\0';
    if (name == 's' || name == 'S') {
      // PCRE2's \s also takes U+180E, which Unicode no longer counts as white space.
      result += name == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
      rest.remove_prefix(2);
    } else if (name == 'p' || name == 'P') {
      // Only general categories: for a script, PCRE2 takes its extensions too.
      std::string_view property = through('}');
      if (!rest.substr(2).starts_with('{') || property.size() > std::string_view("\\p{Lu}").size())
        refuse(property);
      copy(property.size());
    } else if (std::ispunct(static_cast<unsigned char>(name)) || isOneOf(name, " dDfnrt")) {
      copy(2);
    } else {
      refuse(rest.substr(0, 2));
    }
  }

  void openClass() {
    inClass = true;
    copy(rest.starts_with("[^") ? 2 : 1);
    if (rest.starts_with(']'))
      copy(1);
  }

  /// Oniguruma nests and intersects classes.
  void classMember() {
    if (rest[0] == '[' || rest.starts_with("&&"))
      refuse(through(']'));
    inClass = rest[0] != ']';
    copy(1);
  }

  /// The engines agree on plain words, unless one character, such as a sharp s, folds to two.
  void caselessGroup() {
    std::string_view group = through(')');
    std::string body(group.substr(std::string_view("(?i:").size()));
    std::ranges::transform(body, body.begin(), [](unsigned char c) { return std::tolower(c); });
    if (body.find_first_not_of("abcdefghijklmnopqrstuvwxyz'|[])") != std::string::npos)
      refuse(group);
    for (std::string_view folded : {"ff", "fi", "fl", "ss", "st"})
      if (body.find(folded) != std::string::npos)
        refuse(group);
    copy(group.size());
  }

  void openSpecialGroup() {
    for (std::string_view opening : {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>"})
      if (rest.starts_with(opening))
        return copy(opening.size());
    refuse(rest.substr(0, 4));
  }

  /// In Oniguruma `{,n}` is a count, and `+` or `?` after a count may repeat it again.
  void repetition() {
    std::string_view count = through('}');
    if (count.starts_with("{,") || count.find(' ') != std::string_view::npos)
      refuse(count);
    if (rest.size() > count.size() && isOneOf(rest[count.size()], "+?"))
      refuse(rest.substr(0, count.size() + 1));
    copy(1);
  }

  static bool isOneOf(char c, std::string_view set) { return set.find(c) != set.npos; }

  std::string_view through(char last) const {
    return rest.substr(0, std::min(rest.find(last), rest.size()) + 1);
  }

  void copy(size_t length) {
    result += rest.substr(0, length);
    rest.remove_prefix(length);
  }

  [[noreturn]] void refuse(std::string_view construct) const {
    throw BadInput("{}: `{}` is not supported in a regular expression", place, construct);
  }

  std::string_view rest;
  std::string_view place;
  std::string result;
  bool inClass = false;
};

struct Bounds {
  size_t begin, end;
};

/// `search` gives the first match from an offset on, if there is one.
template <typename Search>
std::vector<Pattern::Part> partitionBy(std::string_view text, const Search &search) {
  std::vector<Pattern::Part> parts;
  if (text.empty())
    return parts;
  size_t done = 0;
  for (size_t from = 0; std::optional<Bounds> match = search(from);) {
    if (match->end > done || parts.empty()) {
      if (done < match->begin)
        parts.push_back({text.substr(done, match->begin - done), false});
      parts.push_back({text.substr(match->begin, match->end - match->begin), true});
    }
    from = done = match->end;
    if (from == text.size())
      break;
    if (match->begin == match->end)
      from += unicode::firstCharacter(text.substr(from)).length;
  }
  if (done < text.size())
    parts.push_back({text.substr(done), false});
  return parts;
}

} // namespace

struct Pattern::Code {
  using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;
  using Limits = std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)>;

  static constexpr size_t kLeastSteps = 100'000;
  static constexpr size_t kStepsPerByte = 32;
  static constexpr uint32_t kMaxHeapKibibytes = 256 << 10;

  Code(std::string_view source, const std::string &place) : place(place) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    compiled.reset(pcre2_compile(units(source), source.size(), PCRE2_UCP | PCRE2_UTF, &error,
                                 &offset, nullptr));
    if (!compiled)
      throw BadInput("{}: not a valid regular expression: {}", place, describeError(error));
  }

  std::vector<Part> partition(std::string_view text) const {
    MatchData data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    Limits limits(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!data || !limits)
      throw std::bad_alloc();
    // A sound pattern takes a few steps a byte, and one that backtracks without end is stopped.
    pcre2_set_match_limit(limits.get(),
                          std::min<size_t>(kLeastSteps + kStepsPerByte * text.size(), UINT32_MAX));
    pcre2_set_heap_limit(limits.get(), kMaxHeapKibibytes);
    return partitionBy(text, [&](size_t from) -> std::optional<Bounds> {
      // Checking the rest of the text for UTF-8 at each match would be quadratic.
      int status = pcre2_match(compiled.get(), units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                               data.get(), limits.get());
      if (status == PCRE2_ERROR_NOMATCH)
        return std::nullopt;
      if (status < 0)
        throw BadInput("{}: cannot search this text: {}", place, describeError(status));
      const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(data.get());
      return Bounds{bounds[0], bounds[1]};
    });
  }

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> compiled{nullptr, pcre2_code_free};
  std::string place;
};

Pattern Pattern::regex(std::string_view source, const std::string &place) {
  return {std::make_shared<Code>(Translator(source, place).translate(), place), ""};
}

Pattern Pattern::literal(std::string_view text) { return {nullptr, text}; }

std::vector<Pattern::Part> Pattern::partition(std::string_view text) const {
  if (code)
    return code->partition(text);
  return partitionBy(text, [&](size_t from) -> std::optional<Bounds> {
    size_t begin = text.find(fixedText, from);
    if (begin == std::string_view::npos)
      return std::nullopt;
    return Bounds{begin, begin + fixedText.size()};
  });
}

} // namespace mpk
