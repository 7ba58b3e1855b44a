#include "runtime/program/Tuning.h"

#include "runtime/program/CompileOptions.h"
#include "test/support/TestSupport.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Tuning parse(const std::string &text) { return readTuningFile(JsonValue::parse(text, "t.json")); }

std::string refusalOf(const std::string &text) {
  return test::refusal([&] { parse(text); });
}

std::string refusalOfChoices(const std::string &choices) {
  return refusalOf(R"({"format": "mpk.tuning", "version": 1, "choices": )" + choices + "}");
}

TEST(Tuning, EveryValueSurvivesItsFileAndTheStoredOptions) {
  CompileOptions options = CompileOptions().resolved(8);
  for (const Choice &choice : allChoices())
    for (int64_t value : choice.values) {
      options.tuning.set(choice.name, value);
      EXPECT_EQ(parse(toTuningFile(options.tuning).dump()).find(choice.name), value);
      EXPECT_EQ(readCompileOptions(JsonValue::parse(toJson(options).dump(), "options")), options);
    }
}

TEST(Tuning, WhatIsNotChosenIsLeftToTheCompiler) {
  EXPECT_EQ(parse(R"({"format": "mpk.tuning", "version": 1, "choices": {}, "trials": [1]})"),
            Tuning());
}

TEST(Tuning, AFileOfAnotherKindIsRefused) {
  EXPECT_THAT(refusalOf("[]"), HasSubstr("t.json"));
  EXPECT_THAT(refusalOf(R"({"ring_kib": 0})"), HasSubstr("format"));
  EXPECT_THAT(refusalOf(R"({"format": "mpk.graph"})"),
              HasSubstr(R"(t.json: format: expected "mpk.tuning", found "mpk.graph")"));
  EXPECT_THAT(refusalOf(R"({"format": "mpk.tuning", "version": 2, "choices": {}})"),
              HasSubstr("up to version 1"));
  EXPECT_THAT(refusalOf(R"({"format": "mpk.tuning", "version": 1})"), HasSubstr("choices"));
}

TEST(Tuning, ABadChoiceIsNamedWithWhatWouldWork) {
  EXPECT_THAT(refusalOfChoices("[]"), HasSubstr("t.json: choices: expected"));
  EXPECT_THAT(refusalOfChoices(R"({"ring": 1})"),
              AllOf(HasSubstr("choices.ring: there is no choice 'ring'"), HasSubstr("ring_kib")));
  for (const Choice &choice : allChoices()) {
    for (const char *value : {"-1", "1000003"})
      EXPECT_THAT(refusalOfChoices(fmt::format(R"({{"{}": {}}})", choice.name, value)),
                  HasSubstr(fmt::format("is {}; expected one of {}", value,
                                        fmt::join(choice.values, ", "))));
    for (const char *value : {"1.5", "\"1\"", "true", "null", "18446744073709551615"})
      EXPECT_THAT(refusalOfChoices(fmt::format(R"({{"{}": {}}})", choice.name, value)),
                  HasSubstr(fmt::format("t.json: choices.{}: expected", choice.name)));
  }
}

} // namespace
} // namespace mpk
