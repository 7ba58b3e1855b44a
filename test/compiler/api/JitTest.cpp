// mpk_compile and its cache. test/tools/mpkc/test_cache.py has processes that share one.

#include "support/Files.h"
#include "test/compiler/api/ApiRig.h"

#include <future>
#include <gmock/gmock.h>
#include <sys/stat.h>

namespace mpk::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// It compiles quickly.
constexpr std::string_view kGraph = R"({
  "format": "mpk.graph", "version": 1, "context_length": 64,
  "weights": [{"name": "table", "dtype": "f32", "shape": [8, 8]}],
  "nodes": [
    {"name": "ids", "op": "tokens"},
    {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"}],
  "outputs": {"logits": "x"}})";

class Jit : public testing::Test {
protected:
  Jit() {
    options.size = sizeof options;
    options.source = kGraph.data();
    options.source_size = kGraph.size();
    options.target = "h100";
    options.workers = 2;
    options.cache_dir = cache.c_str();
    options.cache_bytes = 1 << 30;
  }

  std::string bytesOf(const mpk_compile_options &given) const {
    ScratchFolder out;
    mpkc::Module::compile(given).save((out / "saved.mpk").c_str());
    return readFile(out / "saved.mpk");
  }

  /// A rebuilt entry is another file.
  std::map<fs::path, ino_t> entries() const {
    std::map<fs::path, ino_t> found;
    struct stat status = {};
    for (const fs::directory_entry &entry : fs::directory_iterator(cache))
      if (stat(entry.path().c_str(), &status) == 0)
        found[entry] = status.st_ino;
    return found;
  }

  ScratchFolder folder;
  fs::path cache = folder / "made/on/demand";
  mpk_compile_options options = {};
};

TEST_F(Jit, MatmulIsPartOfTheKeyAndAnEarlierHeaderMayLackIt) {
  std::string network = sourcePath("test/data/stored/network-1.mpk");
  options.source = nullptr;
  options.path = network.c_str();
  std::string byDefault = bytesOf(options);
  options.matmul = "f32";
  EXPECT_TRUE(bytesOf(options) == byDefault);
  options.matmul = "tf32";
  EXPECT_FALSE(bytesOf(options) == byDefault);
  EXPECT_EQ(entries().size(), 2U);
  options.matmul = "f16";
  EXPECT_THAT(badInput([&] { bytesOf(options); }), HasSubstr("not supported"));

  options.size = offsetof(mpk_compile_options, matmul);
  mpk_module *module = nullptr;
  EXPECT_EQ(mpk_compile(&options, &module), MPK_OK);
  mpk_module_destroy(module);
}

TEST_F(Jit, AnOptionByNameIsTheSameAsItsMember) {
  mpk_compile_options byName = options;
  options.max_rows = 8;
  options.precise = 1;
  mpk_option named[] = {{"max_rows", "8"}, {"precise", "true"}};
  byName.named = named;
  byName.named_count = std::size(named);
  EXPECT_TRUE(bytesOf(byName) == bytesOf(options));
  EXPECT_EQ(entries().size(), 1U);

  byName.max_rows = 8;
  EXPECT_EQ(badInput([&] { bytesOf(byName); }), "max_rows is given twice");
  EXPECT_STREQ(mpk_last_error_with_flags(), "--max-rows is given twice");
  named[0] = {"max_rows", nullptr};
  EXPECT_THAT(badInput([&] { bytesOf(byName); }), HasSubstr("is null"));
  named[0] = {"rows", "8"};
  EXPECT_THAT(badInput([&] { bytesOf(byName); }), HasSubstr("there is no option 'rows'"));
  // A caller whose header ends before these members has none.
  byName.size = offsetof(mpk_compile_options, named);
  EXPECT_EQ(mpk_compile_check(&byName), MPK_OK);
}

TEST_F(Jit, AHitGivesTheSameArtifactAndADamagedEntryIsRebuilt) {
  std::string first = bytesOf(options);
  auto before = entries();
  ASSERT_EQ(before.size(), 1U);
  EXPECT_TRUE(bytesOf(options) == first);
  EXPECT_EQ(entries(), before);

  fs::path entry = before.begin()->first;
  std::string sound = readFile(entry);
  std::string flipped = sound;
  flipped[sound.size() / 2] ^= 1;
  for (const std::string &damaged : {flipped, sound.substr(0, 40)}) {
    writeFile(entry, damaged);
    EXPECT_TRUE(bytesOf(options) == first);
    EXPECT_TRUE(readFile(entry) == sound);
  }
}

TEST_F(Jit, TheKeyCoversTheGraphAndEveryOption) {
  std::string tuning = folder / "tuning.json";
  writeFile(tuning, R"({"format": "mpk.tuning", "version": 1, "choices": {"ring_kib": 0}})");
  std::string graph(kGraph);
  graph.replace(graph.find("f32"), 3, "f16");
  std::function<void(mpk_compile_options &)> changes[] = {
      [](auto &) {},
      [&](auto &o) { o.source = graph.data(); },
      [&](auto &o) { o.tuning_path = tuning.c_str(); },
      [](auto &o) { o.target = "a100"; },
      [](auto &o) { o.workers = 1; },
      [](auto &o) { o.max_rows = 8; },
      [](auto &o) { o.max_context = 9; },
      [](auto &o) { o.page_size = 1; },
      [](auto &o) { o.precise = 1; },
      [](auto &o) { o.strided_weights = 1; }};
  // In threads, which must not disturb each other either.
  std::vector<std::future<std::string>> results;
  for (const auto &change : changes) {
    mpk_compile_options changed = options;
    change(changed);
    results.push_back(std::async(std::launch::async, [this, changed] { return bytesOf(changed); }));
  }
  std::set<std::string> distinct;
  for (auto &result : results)
    distinct.insert(result.get());
  EXPECT_EQ(distinct.size(), std::size(changes));
  EXPECT_EQ(entries().size(), std::size(changes));
  options.cache_bytes = -1;
  EXPECT_TRUE(distinct.contains(bytesOf(options)));
}

TEST_F(Jit, TheCapDropsWhatWasUsedLongestAgoAndNoOtherFiles) {
  auto compileFor = [&](int64_t context) {
    options.max_context = context;
    auto before = fs::exists(cache) ? entries() : decltype(entries())();
    bytesOf(options);
    for (const auto &[path, node] : entries())
      if (!before.contains(path))
        return path;
    return fs::path();
  };
  fs::path first = compileFor(1);
  compileFor(2);
  for (const char *name : {"notes.kernel", ".mpk-0badf00d"}) {
    writeFile(cache / name, "left behind");
    fs::last_write_time(cache / name, fs::last_write_time(first) - std::chrono::hours(1));
  }
  compileFor(1);
  options.cache_bytes = static_cast<int64_t>(fs::file_size(first) * 5 / 2);
  fs::path third = compileFor(3);
  using testing::Key;
  EXPECT_THAT(entries(),
              testing::UnorderedElementsAre(Key(first), Key(third), Key(cache / "notes.kernel")));
}

TEST_F(Jit, ACacheThatCannotBeWrittenIsNoError) {
  writeFile(folder / "made", "a file");
  EXPECT_EQ(mpkc::Module::compile(options).info().vocabulary, 8);
}

TEST_F(Jit, AnArtifactKeepsItsOptionsUnlessOthersAreGiven) {
  options.page_size = 2;
  std::string bytes = bytesOf(options);
  EXPECT_EQ(mpkc::Module::load(bytes.data(), bytes.size()).info().page_size, 2);
  EXPECT_THAT(badInput([&] { mpkc::Module::load(bytes.data(), bytes.size() - 1); }),
              HasSubstr("the artifact"));

  options.source = bytes.data();
  options.source_size = bytes.size();
  options.page_size = options.workers = 0;
  options.max_rows = 3;
  mpk_module_info info = mpkc::Module::compile(options).info();
  EXPECT_EQ(std::tuple(info.page_size, info.workers, info.max_rows), std::tuple(2, 2, 3));

  std::string old = readFile(sourcePath("test/data/stored/other-abi.mpk"));
  EXPECT_THAT(badInput([&] { mpkc::Module::load(old.data(), old.size()); }),
              HasSubstr("mpk_compile"));
}

TEST_F(Jit, TheQuerySaysWhyAModelIsNotSupportedAndCompilesNothing) {
  std::string config = readFile(sourcePath("models/shapes/qwen3-8b.json"));
  auto check = [&] {
    options.source = config.data();
    options.source_size = config.size();
    mpkc::check(mpk_compile_check(&options));
  };
  options.weight_dtype = MPK_F16;
  check();
  EXPECT_FALSE(fs::exists(cache));
  options.workers = 133;
  EXPECT_THAT(badInput(check), testing::StartsWith("workers is 133"));
  options.workers = 0;
  std::string_view key = R"("head_dim": 128)";
  config.replace(config.find(key), key.size(), R"("head_dim": 512)");
  EXPECT_THAT(badInput(check), HasSubstr("256"));
  config = R"({"model_type": "mamba"})";
  EXPECT_THAT(badInput(check), HasSubstr("mamba"));
}

TEST_F(Jit, HandlesOutliveThoseTheyWereMadeFrom) {
  std::vector<float> table(64);
  for (size_t token = 0; token < 8; ++token)
    table[token * 8 + (token + 1) % 8] = 1;
  mpk_tensor weight = tensorOf(table, {8, 8}, "table");
  mpkc::Engine engine(mpkc::Model(virtualGpu(), mpkc::Module::compile(options),
                                  {0, &weight, 1, nullptr, nullptr, 0, 0, 0, 0}));
  int32_t prompt = 6;
  engine.submit({0, &prompt, 1, 3, nullptr, 0, {}, nullptr});
  std::vector<int32_t> tokens;
  while (engine.info().open_requests != 0)
    if (mpk_event event = engine.poll(-1, 1).at(0); event.kind == MPK_TOKEN)
      tokens.push_back(event.token);
  EXPECT_THAT(tokens, testing::ElementsAre(7, 0, 1));
}

} // namespace

} // namespace mpk::test
