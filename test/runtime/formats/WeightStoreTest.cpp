#include "runtime/formats/WeightStore.h"

#include "support/Error.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

namespace mpk {
namespace {

std::string withLength(uint64_t length, const std::string &rest) {
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + rest;
}

std::string safetensors(const std::string &entries, const std::string &data) {
  return withLength(entries.size() + 2, "{" + entries + "}" + data);
}

std::string entry(const char *name, const char *type, const char *shape, const char *offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape,
                     offsets);
}

std::string oneTensor(const char *name, const char *data = "1234") {
  return safetensors(entry(name, "F16", "2", "0,4"), data);
}

class WeightStoreTest : public testing::Test {
protected:
  void write(const fs::path &name, const std::string &bytes) {
    fs::create_directories((folder / name).parent_path());
    writeFile(folder / name, bytes);
  }
  void writeIndex(const std::string &shardOfB, const fs::path &subfolder = "") {
    write(subfolder / "model.safetensors.index.json",
          R"({"weight_map": {"a": "one.safetensors", "b": ")" + shardOfB + "\"}}");
  }
  std::string refusal(const fs::path &name = "") {
    return test::refusal([&] { WeightStore::open(folder / name); });
  }
  std::string refusalOf(const std::string &bytes) {
    write("model.safetensors", bytes);
    return refusal();
  }

  test::ScratchFolder folder;
};

TEST_F(WeightStoreTest, ReadsTypesShapesAndBytes) {
  write("model.safetensors",
        safetensors(R"("__metadata__":{"format":"pt"},)" + entry("w", "BF16", "1,3", "1,7") + "," +
                        entry("q", "F8_E4M3", "", "0,1") + "," + entry("none", "C64", "0,9", "7,7"),
                    "qabcdef"));
  WeightStore store = WeightStore::open(folder.path());
  ASSERT_EQ(store.tensors().size(), 3u);
  EXPECT_EQ(store.find("w")->type, ElementType::BF16);
  EXPECT_THAT(store.find("w")->shape, ElementsAre(1, 3));
  EXPECT_EQ(store.find("w")->bytes, "abcdef");
  EXPECT_EQ(store.find("q")->type, ElementType::U8);
  EXPECT_EQ(store.find("q")->typeName, "F8_E4M3");
  EXPECT_EQ(store.find("none")->type, std::nullopt);
  EXPECT_EQ(store.find("none")->bytes, "");
  EXPECT_EQ(store.find("absent"), nullptr);
  EXPECT_EQ(store.origin(), folder.path());
}

TEST_F(WeightStoreTest, ACopyKeepsTheMappingAlive) {
  write("weights.safetensors", oneTensor("a"));
  std::optional<WeightStore> original = WeightStore::open(folder.path());
  WeightStore copy = *original;
  original.reset();
  EXPECT_EQ(copy.find("a")->bytes, "1234");
}

TEST_F(WeightStoreTest, RefusesInconsistentEntries) {
  auto refusalOfEntry = [&](const char *type, const char *shape, const char *offsets) {
    return refusalOf(safetensors(entry("w", type, shape, offsets), "1234"));
  };
  EXPECT_THAT(refusalOfEntry("F32", "2", "0,4"), HasSubstr("w: F32 [2] takes 8 bytes"));
  EXPECT_THAT(refusalOfEntry("F32", "4294967296,4294967296", "0,0"), HasSubstr("overflows"));
  EXPECT_THAT(refusalOfEntry("F32", "-1", "0,4"), HasSubstr("w.shape[0]"));
  EXPECT_THAT(refusalOfEntry("F32", "1", "4,0"), HasSubstr("[begin, end]"));
  EXPECT_THAT(refusalOfEntry("F32", "1", "4"), HasSubstr("[begin, end]"));
  EXPECT_THAT(refusalOfEntry("F32", "1", "0,18446744073709551615"), HasSubstr("data_offsets[1]"));
  EXPECT_THAT(refusalOfEntry("F4", "9", "0,4"), HasSubstr("whole number of bytes"));
  EXPECT_THAT(refusalOfEntry("F24", "1", "0,4"), HasSubstr("unknown element type \"F24\""));
  EXPECT_THAT(refusalOfEntry("F16", "1", "2,4"), HasSubstr("after a hole"));
  EXPECT_THAT(refusalOfEntry("F16", "1", "0,2"), HasSubstr("2 bytes follow the last tensor"));
  EXPECT_THAT(refusalOf(safetensors(
                  entry("a", "F32", "1", "0,4") + "," + entry("b", "F16", "1", "2,4"), "1234")),
              HasSubstr("\"b\" starts at 2, inside a tensor"));
}

TEST_F(WeightStoreTest, RefusesEveryTruncation) {
  std::string whole = oneTensor("a");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT(refusalOf(whole.substr(0, size)),
                AllOf(HasSubstr("truncated"), HasSubstr("again")));
}

TEST_F(WeightStoreTest, BoundsTheHeader) {
  EXPECT_THAT(refusalOf(withLength(UINT64_MAX, "{}")), HasSubstr("claims a header"));
  EXPECT_THAT(refusalOf(safetensors(std::string(17 << 20, ' '), "")), HasSubstr("too large"));
  EXPECT_THAT(refusalOf(safetensors(std::string(2 << 20, ','), "")), HasSubstr("too large"));
  EXPECT_THAT(refusalOf(safetensors("nonsense", "")), HasSubstr("not valid JSON"));
}

TEST_F(WeightStoreTest, NamesOtherFormatsUnderOurSuffix) {
  EXPECT_THAT(refusalOf("version https://git-lfs.github.com/spec/v1\nsize 9\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusalOf("GGUF\3 and so on"), HasSubstr("GGUF file"));
  EXPECT_THAT(refusalOf("PK\3\4 and so on"), HasSubstr("save_pretrained"));
}

TEST_F(WeightStoreTest, ExplainsFoldersWithoutUsableWeights) {
  write("empty/training_args.bin", "");
  write("pickle/pytorch_model.bin", "");
  write("gguf/model-q4.gguf", "");
  write("lora/adapter_model.safetensors", oneTensor("q_proj.lora_A.weight"));
  write("old-lora/adapter_model.bin", "");
  write("unindexed/model-00001-of-00002.safetensors", oneTensor("a"));
  write("several/a.safetensors", oneTensor("a"));
  write("several/b.safetensors", oneTensor("b"));
  EXPECT_THAT(refusal("empty"), HasSubstr("found no weights"));
  EXPECT_THAT(refusal("pickle"),
              AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));
  EXPECT_THAT(refusal("gguf"), AllOf(HasSubstr("GGUF"), HasSubstr("safetensors release")));
  EXPECT_THAT(refusal("lora"), HasSubstr("merge_and_unload"));
  EXPECT_THAT(refusal("old-lora"), HasSubstr("merge_and_unload"));
  EXPECT_THAT(refusal("unindexed"), HasSubstr("no index"));
  EXPECT_THAT(refusal("several"), HasSubstr("a.safetensors, b.safetensors"));
  EXPECT_THAT(refusal("absent"), HasSubstr("cannot open"));
  EXPECT_TRUE(WeightStore::existsIn(folder / "several"));
  EXPECT_FALSE(WeightStore::existsIn(folder / "pickle"));
  EXPECT_FALSE(WeightStore::existsIn(folder / "absent"));
}

TEST_F(WeightStoreTest, FollowsTheHubCachesLinks) {
  write("blobs/1", oneTensor("a", "aaaa"));
  write("blobs/2", oneTensor("b", "bbbb"));
  writeIndex("two.safetensors", "blobs");
  fs::path snapshot = folder / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/1", snapshot / "one.safetensors");
  fs::create_symlink("../../blobs/2", snapshot / "two.safetensors");
  fs::path index = snapshot / "model.safetensors.index.json";
  fs::create_symlink("../../blobs" / index.filename(), index);
  for (const fs::path &path : {snapshot, index}) {
    WeightStore store = WeightStore::open(path);
    EXPECT_EQ(store.find("a")->bytes, "aaaa");
    EXPECT_EQ(store.find("b")->bytes, "bbbb");
    EXPECT_EQ(store.find("b")->file, snapshot / "two.safetensors");
  }
  fs::remove(folder / "blobs/2");
  EXPECT_THAT(refusal("snapshots/main"),
              HasSubstr("a link to ../../blobs/2, which does not exist"));
}

TEST_F(WeightStoreTest, RefusesShardsOutsideTheFolder) {
  write("model/one.safetensors", oneTensor("a"));
  write("two.safetensors", oneTensor("b"));
  for (const std::string &name :
       {std::string("../two.safetensors"), std::string("x/../../two.safetensors"),
        (folder / "two.safetensors").string(), std::string()}) {
    writeIndex(name, "model");
    EXPECT_THAT(refusal("model"), HasSubstr("not inside the index's folder")) << name;
  }
}

TEST_F(WeightStoreTest, RefusesShardsThatDisagreeWithTheIndex) {
  write("one.safetensors", oneTensor("a"));
  writeIndex("two.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("the shard \"two.safetensors\" is missing"));
  write("two.safetensors", oneTensor("c"));
  EXPECT_THAT(refusal(), HasSubstr("\"b\" is not in its shard"));
  write("two.safetensors", oneTensor("a"));
  EXPECT_THAT(refusal(), HasSubstr("\"a\" is also in"));
}

} // namespace
} // namespace mpk
