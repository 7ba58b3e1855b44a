#include "runtime/program/OptionTable.h"

#include "test/support/TestSupport.h"

#include <nlohmann/json.hpp>

namespace mpk {
namespace {

using testing::HasSubstr;

/// A value that is not the default. A new flag or count needs no entry.
std::string otherValueOf(const Option &option) {
  if (option.kind == OptionKind::Flag)
    return "true";
  if (option.kind == OptionKind::Count)
    return "2";
  const std::map<std::string, std::string> values = {
      {"target", "l4"},
      {"tuning", test::sourcePath("test/data/stored/tuning-1.json")},
      {"quantize", "int4"},
      {"matmul", "tf32"}};
  return values.at(option.name);
}

CompileOptions with(std::initializer_list<std::pair<const char *, const char *>> values,
                    const CompileOptions &base, bool isNetwork) {
  GivenOptions given;
  for (auto [name, value] : values)
    given.set(findOption(name), value);
  return given.over(base, isNetwork);
}

// This JSON is what an artifact stores, and what the compile cache's key is made of.
TEST(OptionTable, EachRowChangesItsOwnStoredEntryAndNoOther) {
  const nlohmann::json defaults = toJson(CompileOptions());
  EXPECT_EQ(defaults.size(), allOptions().size());
  for (const Option &option : allOptions()) {
    SCOPED_TRACE(option.name);
    CompileOptions options = with({{option.name, otherValueOf(option).c_str()}}, {}, true);
    nlohmann::json stored = toJson(options);
    EXPECT_NE(stored, defaults);
    EXPECT_TRUE(readCompileOptions(JsonValue::parse(stored.dump(), "options")) == options);
    // As in an artifact that is older than the row.
    stored.erase(option.name);
    EXPECT_TRUE(readCompileOptions(JsonValue::parse(stored.dump(), "options")) == CompileOptions());
  }
}

TEST(OptionTable, EachRowRefusesWrongValuesByItsFlag) {
  for (const Option &option : allOptions()) {
    auto refusal = [&](std::initializer_list<std::pair<const char *, const char *>> values) {
      return test::refusal([&] { with(values, {}, false).resolved(8); });
    };
    std::string valid = otherValueOf(option);
    EXPECT_EQ(refusal({{option.name, valid.c_str()}, {option.name, valid.c_str()}}),
              option.flag() + " is given twice");
    EXPECT_THAT(refusal({{option.name, "0"}}),
                HasSubstr(option.kind == OptionKind::File ? "0" : option.flag() + " is '0'"));
    if (option.kind == OptionKind::Count)
      EXPECT_THAT(refusal({{option.name, "1e12"}}), HasSubstr(option.flag() + " is 1000000000000"));
  }
  EXPECT_THAT(test::refusal([] { findOption("max_row"); }), HasSubstr("mean 'max_rows'"));
}

TEST(OptionTable, WhatIsGivenOverrulesTheAccuracyOfAnArtifact) {
  EXPECT_TRUE(with({{"matmul", "f32"}}, {}, false).precise);
  EXPECT_FALSE(with({{"matmul", "f32"}}, {}, true).precise);
  EXPECT_TRUE(with({{"matmul", "tf32"}}, {.precise = true}, false) == CompileOptions());
  EXPECT_EQ(with({{"precise", "true"}}, {.matmul = Matmul::Tf32}, true).matmul, Matmul::F32);
  EXPECT_TRUE(with({{"precise", "false"}}, {.precise = true}, false).precise);
  EXPECT_THAT(test::refusal([] { with({{"precise", "true"}, {"matmul", "tf32"}}, {}, true); }),
              HasSubstr("leave one out"));
}

TEST(CompileOptions, ZerosResolveAndLimitsHold) {
  CompileOptions resolved = CompileOptions().resolved(777);
  EXPECT_EQ(resolved.workers, 132);
  EXPECT_EQ(resolved.maxContext, 777);
  EXPECT_THAT(test::refusal([] { CompileOptions{.workers = 133}.resolved(8); }),
              HasSubstr("1 to 132"));
  EXPECT_THAT(test::refusal([] { CompileOptions{.maxRows = 65}.resolved(8); }),
              HasSubstr("--max-rows"));
}

} // namespace
} // namespace mpk
