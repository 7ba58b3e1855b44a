#include "runtime/formats/Manifest.h"

#include "runtime/formats/WeightStore.h"
#include "support/Json.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

using testing::HasSubstr;

namespace mpk {
namespace {

Manifest manifestOf(std::string_view text) {
  Manifest manifest;
  manifest.add(JsonValue::parse(text, "manifest"));
  return manifest;
}

TEST(Manifest, OnlyAnAliasThatStartsWithADotAppliesInsideAName) {
  Aliases aliases = {{"root.", ""}, {".old.", ".new."}};
  EXPECT_EQ(commonName(aliases, "root.0.old.weight"), "0.new.weight");
  EXPECT_EQ(commonName(aliases, "0.root.older.weight"), "0.root.older.weight");
}

TEST(Manifest, ALeftoverIsKnownByWholeParts) {
  Manifest manifest = manifestOf(R"({"leftovers": [".mask", ".attn.bias"]})");
  for (const char *name : {"mask", "a.mask", "a._mask", "a.attn.bias"})
    EXPECT_TRUE(manifest.isLeftover(name)) << name;
  for (const char *name : {"", "a.", "a.unmask", "a.mask.weight", "a.c_attn.bias"})
    EXPECT_FALSE(manifest.isLeftover(name)) << name;
}

TEST(Manifest, KeepsEveryMemberInJson) {
  const char *text = R"({"aliases": {"a.": "b."}, "fusions": {".w.": [".y.", ".x."]},
      "leftovers": [".l"], "heads": ["h", "g"], "adapters": [".d"], "first_layers": [".0."],
      "settings": [{"node": "/n", "config": ["/c", "/d/e"], "unless": "/u"}]})";
  EXPECT_EQ(nlohmann::json::parse(manifestOf(text).toJson()), nlohmann::json::parse(text));
  EXPECT_THAT(test::refusal([] { manifestOf(R"({"settings": [{"node": "n", "config": []}]})"); }),
              HasSubstr("settings[0].node: expected a JSON pointer"));
}

TEST(Manifest, AStoreBindsOtherNamesOnlyByItsAliases) {
  WeightStore store = WeightStore::open(test::sourcePath("test/data/checkpoints/gpt2-bare-v4"));
  EXPECT_EQ(store.bind("transformer.wte.weight"), nullptr);
  store.useAliases({{"transformer.", ""}, {"wte.", "table."}});
  for (const char *name : {"wte.weight", "transformer.wte.weight", "table.weight"})
    EXPECT_EQ(store.bind(name), &store.tensors().at("wte.weight")) << name;
  EXPECT_EQ(store.find("table.weight"), nullptr);
}

} // namespace
} // namespace mpk
