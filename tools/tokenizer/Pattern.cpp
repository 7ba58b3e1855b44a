#include "tools/tokenizer/Pattern.h"

#include "support/Error.h"
#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <array>
#include <climits>
#include <oniguruma.h>
#include <optional>

namespace mpk {
namespace {

const OnigUChar *bytesOf(std::string_view text) {
  return reinterpret_cast<const OnigUChar *>(text.data());
}

std::string describeError(int error, OnigErrorInfo details = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message = {};
  int length = onig_error_code_to_str(message.data(), error, &details);
  return {message.begin(), message.begin() + length};
}

constexpr std::string_view kRefused[] = {
    // A call of a group can take exponential time without the backtracking that Oniguruma counts.
    R"(\g)",
    // With it, a match can begin before the last one has ended.
    R"(\K)",
    // These match other text in Oniguruma 6.9.8 than in the 6.9.10 that `tokenizers` brings.
    R"(\R)", R"(\X)", R"(\y)", R"(\Y)", "[:punct:]", "[:^punct:]"};

void refuseConstructs(std::string_view source, const std::string &place) {
  for (size_t at = 0; at < source.size(); at += source[at] == '\\' ? 2 : 1)
    for (std::string_view construct : kRefused)
      if (source.substr(at).starts_with(construct))
        throw BadInput("{}: `{}` is not supported in a regular expression", place, construct);
}

/// That of `tokenizers`, without (?I) and its kin, whose meaning also depends on the version.
OnigSyntaxType makeSyntax() {
  OnigEncoding encoding = ONIG_ENCODING_UTF8;
  onig_initialize(&encoding, 1);
  OnigSyntaxType syntax = *ONIG_SYNTAX_ONIGURUMA;
  syntax.behavior &= ~ONIG_SYN_WHOLE_OPTIONS;
  return syntax;
}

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
    bool isNew = match->end > done || parts.empty();
    if (isNew) {
      if (done < match->begin)
        parts.push_back({text.substr(done, match->begin - done), false});
      parts.push_back({text.substr(match->begin, match->end - match->begin), true});
    }
    from = done = match->end;
    if (from == text.size())
      break;
    if (!isNew)
      from += unicode::firstCharacter(text.substr(from)).length;
  }
  if (done < text.size())
    parts.push_back({text.substr(done), false});
  return parts;
}

} // namespace

struct Pattern::Code {
  using Limits = std::unique_ptr<OnigMatchParam, decltype(&onig_free_match_param)>;

  Code(std::string_view source, const std::string &place) : place(place) {
    static OnigSyntaxType syntax = makeSyntax();
    OnigRegex regex = nullptr;
    OnigErrorInfo details{};
    int status = onig_new(&regex, bytesOf(source), bytesOf(source) + source.size(),
                          ONIG_OPTION_NONE, ONIG_ENCODING_UTF8, &syntax, &details);
    if (status != ONIG_NORMAL)
      throw BadInput("{}: not a valid regular expression: {}", place,
                     describeError(status, details));
    compiled.reset(regex);
  }

  /// A sound pattern backtracks a few times for each byte at one place. A whole search may take far
  /// more, since DeepSeek's `\s+$` tries a run of spaces again from each of them.
  static Limits limitsFor(size_t bytes) {
    constexpr size_t kMaxStackEntries = 1 << 23;
    Limits limits(onig_new_match_param(), onig_free_match_param);
    if (!limits)
      throw std::bad_alloc();
    onig_set_retry_limit_in_match_of_match_param(limits.get(), 100'000 + 32 * bytes);
    onig_set_retry_limit_in_search_of_match_param(limits.get(), 100'000'000 + 32 * bytes);
    onig_set_match_stack_limit_size_of_match_param(limits.get(),
                                                   std::min(1024 + 32 * bytes, kMaxStackEntries));
    return limits;
  }

  std::vector<Part> partition(std::string_view text) const {
    if (text.size() > INT_MAX)
      throw BadInput("{}: cannot search a text of more than {} bytes", place, INT_MAX);
    Limits limits = limitsFor(text.size());
    auto release = [](OnigRegion *region) { onig_region_free(region, /*free_self=*/1); };
    std::unique_ptr<OnigRegion, decltype(release)> region(onig_region_new());
    if (!region)
      throw std::bad_alloc();
    const OnigUChar *begin = bytesOf(text), *end = begin + text.size();
    return partitionBy(text, [&](size_t from) -> std::optional<Bounds> {
      int status = onig_search_with_param(compiled.get(), begin, end, begin + from, end,
                                          region.get(), ONIG_OPTION_NONE, limits.get());
      if (status == ONIG_MISMATCH)
        return std::nullopt;
      if (status < 0)
        throw BadInput("{}: cannot search this text: {}", place, describeError(status));
      return Bounds{static_cast<size_t>(region->beg[0]), static_cast<size_t>(region->end[0])};
    });
  }

  std::unique_ptr<OnigRegexType, decltype(&onig_free)> compiled{nullptr, onig_free};
  std::string place;
};

Pattern Pattern::regex(std::string_view source, const std::string &place) {
  refuseConstructs(source, place);
  return {std::make_shared<Code>(source, place), ""};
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
