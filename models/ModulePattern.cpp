// std::regex cannot be told when to give up.

#include "models/ModulePattern.h"

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace mpk::models {
namespace {

constexpr size_t kMaxLength = 2000;
constexpr uint32_t kMaxSteps = 100'000;

PCRE2_SPTR units(const std::string &text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

} // namespace

Pattern readRegex(const std::string &text, const JsonValue &place) {
  if (text.size() > kMaxLength)
    place.refuse(fmt::format("expected a pattern of at most {} characters", kMaxLength));
  int error = 0;
  PCRE2_SIZE offset = 0;
  std::shared_ptr<pcre2_code> code(pcre2_compile(units(text), text.size(),
                                                 PCRE2_ANCHORED | PCRE2_NEVER_UTF, &error, &offset,
                                                 nullptr),
                                   pcre2_code_free);
  if (!code)
    place.refuse(fmt::format("cannot read the regular expression {}; expected Python's syntax",
                             quoteJson(text)));
  std::shared_ptr<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                              pcre2_match_context_free);
  if (!limits)
    throw std::bad_alloc();
  pcre2_set_match_limit(limits.get(), kMaxSteps);
  return [code, limits, place](const std::string &module) {
    std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!data)
      throw std::bad_alloc();
    int status =
        pcre2_match(code.get(), units(module), module.size(), 0, 0, data.get(), limits.get());
    if (status < 0 && status != PCRE2_ERROR_NOMATCH)
      place.refuse(
          fmt::format("the regular expression takes more than {} steps for {}; simplify it",
                      kMaxSteps, module));
    return status >= 0;
  };
}

} // namespace mpk::models
