// std::regex cannot be told when to give up.

#include "models/ModulePattern.h"

#include <fmt/format.h>
#include <oniguruma.h>

namespace mpk::models {
namespace {

constexpr size_t kMaxLength = 2000;
constexpr unsigned kMaxSteps = 100'000;
constexpr unsigned kMaxStackEntries = 4096;

const OnigUChar *bytesOf(const std::string &text) {
  return reinterpret_cast<const OnigUChar *>(text.data());
}

/// Oniguruma's own idea of Python lacks the possessive repeats of 3.11, and has callouts.
OnigSyntaxType pythonSyntax() {
  OnigEncoding encoding = ONIG_ENCODING_ASCII;
  onig_initialize(&encoding, 1);
  OnigSyntaxType syntax = *ONIG_SYNTAX_PYTHON;
  syntax.op2 |= ONIG_SYN_OP2_PLUS_POSSESSIVE_REPEAT | ONIG_SYN_OP2_PLUS_POSSESSIVE_INTERVAL;
  syntax.op2 &= ~ONIG_SYN_OP2_ASTERISK_CALLOUT_NAME;
  return syntax;
}

} // namespace

Pattern readRegex(const std::string &text, const JsonValue &place) {
  if (text.size() > kMaxLength)
    place.refuse(fmt::format("expected a pattern of at most {} characters", kMaxLength));
  static OnigSyntaxType syntax = pythonSyntax();
  OnigRegex regex = nullptr;
  // Python has no calls of groups, which could take exponential time without backtracking.
  if (text.find("(?P>") != text.npos ||
      onig_new(&regex, bytesOf(text), bytesOf(text) + text.size(), ONIG_OPTION_NONE,
               ONIG_ENCODING_ASCII, &syntax, nullptr) != ONIG_NORMAL)
    place.refuse(fmt::format("cannot read the regular expression {}; expected Python's syntax",
                             quoteJson(text)));
  return
      [code = std::shared_ptr<OnigRegexType>(regex, onig_free), place](const std::string &module) {
        std::unique_ptr<OnigMatchParam, decltype(&onig_free_match_param)> limits(
            onig_new_match_param(), onig_free_match_param);
        if (!limits)
          throw std::bad_alloc();
        onig_set_retry_limit_in_match_of_match_param(limits.get(), kMaxSteps);
        onig_set_match_stack_limit_size_of_match_param(limits.get(), kMaxStackEntries);
        const OnigUChar *name = bytesOf(module);
        int status = onig_match_with_param(code.get(), name, name + module.size(), name, nullptr,
                                           ONIG_OPTION_NONE, limits.get());
        if (status < 0 && status != ONIG_MISMATCH)
          place.refuse(fmt::format(
              "the regular expression takes more than {} steps for {}; simplify it",
              status == ONIGERR_MATCH_STACK_LIMIT_OVER ? kMaxStackEntries : kMaxSteps, module));
        return status >= 0;
      };
}

} // namespace mpk::models
