#include "tools/hub/Hub.h"

#include "support/Error.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"
#include "tools/hub/HubCache.h"
#include "tools/hub/HubClient.h"

#include <cstdlib>
#include <gmock/gmock.h>
#include <map>
#include <sstream>

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

namespace mpk {
namespace {

using Names = std::vector<std::string>;

const std::string kCommit = "0123456789abcdef0123456789abcdef01234567";
const std::string kIndex = "model.safetensors.index.json";
const Names kSmallFiles = {"config.json", "generation_config.json", "tokenizer.json",
                           "tokenizer_config.json"};
const Names kRareFiles = {"special_tokens_map.json", "added_tokens.json", "adapter_config.json"};
constexpr HubNeeds kAll = {.weights = true, .stopTokens = true, .tokenizer = true};
constexpr const char *kTwoShards =
    R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "2.safetensors"}})";

void put(const fs::path &folder, const Names &names, std::string_view contents = "{}") {
  for (const std::string &name : names) {
    fs::create_directories((folder / name).parent_path());
    writeFile(folder / name, contents);
  }
}

/// An empty cache, with the fake client as the only program on PATH.
class Hub : public testing::Test {
protected:
  void SetUp() override {
    for (const char *name : {"HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HF_HUB_OFFLINE",
                             "TRANSFORMERS_OFFLINE"})
      setVariable(name, "");
    setVariable("HF_HUB_CACHE", cache);
    setVariable("FAKE_HUB", scratch.path());
    setVariable("PATH", scratch / "bin");
    installClient(scratch / "bin");
    put(scratch.path(), {"calls"}, "");
    fs::current_path(scratch.path());
  }

  void TearDown() override {
    fs::current_path(originalFolder);
    for (const auto &[name, value] : originalVariables)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void setVariable(const char *name, const std::string &value) {
    const char *old = std::getenv(name);
    originalVariables.emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  static void installClient(const fs::path &folder) {
    fs::create_directories(folder);
    fs::create_symlink(test::sourcePath("test/tools/hub/fake-hf"), folder / "hf");
  }

  void putInCache(const Names &names) {
    put(repository, {"refs/main"}, kCommit);
    put(snapshot, names);
    put(repository / ".no_exist" / kCommit, kRareFiles, "");
  }

  /// In place of all that the client knows of the repository's files.
  void putListing(const Names &files) {
    fs::remove_all(repository / ".no_exist");
    put(scratch.path(), {"list"}, fmt::format("{}\n", fmt::join(files, "\n")));
  }

  fs::path resolve() {
    return resolveHubModel(request, [&](std::string_view line) { reports.emplace_back(line); });
  }
  std::string refusal() {
    return test::refusal([&] { resolve(); });
  }
  /// Without the questions about what the client knows.
  std::string calls() {
    std::istringstream lines(readFile(scratch / "calls"));
    std::string result;
    for (std::string line; std::getline(lines, line);)
      if (line.find("--include") == line.npos)
        result += line + "\n";
    return result;
  }
  std::string call(const std::string &files, const std::string &revision = "main") {
    return fmt::format("download acme/tiny {} --revision {} --cache-dir {}\n", files, revision,
                       cache.string());
  }
  std::string checkpointCall() {
    return call("config.json") +
           call(fmt::format("{} {}", fmt::join(kSmallFiles.begin() + 1, kSmallFiles.end(), " "),
                            fmt::join(kRareFiles, " ")),
                kCommit) +
           call("model.safetensors " + kIndex, kCommit);
  }

  test::ScratchFolder scratch;
  fs::path cache = scratch / "the $(cache)";
  fs::path repository = cache / "models--acme--tiny";
  fs::path snapshot = repository / "snapshots" / kCommit;
  fs::path remote = scratch / "remote";
  HubRequest request = {"acme/tiny", "main", std::nullopt, kAll};
  Names reports;

private:
  fs::path originalFolder = fs::current_path();
  std::map<std::string, std::optional<std::string>> originalVariables;
};

TEST(HubId, IsToldFromAPath) {
  for (const char *id : {"gpt2", "Qwen/Qwen2.5-0.5B", "a_b/c-d"})
    EXPECT_TRUE(looksLikeHubId(id)) << id;
  for (const char *path : {"", "/a", "a/", "./a", "../a", "~/a", "a/b/c", "a b", "-a", "a--b/c",
                           "a/b..c", "model.mpk", "models/graph.json", "a/b.onnx"})
    EXPECT_FALSE(looksLikeHubId(path)) << path;
}

TEST_F(Hub, FindsTheCacheAsTheClientDoes) {
  setVariable("HF_HUB_CACHE", "");
  setVariable("HOME", "/home/u");
  EXPECT_EQ(hubCacheFolder(), "/home/u/.cache/huggingface/hub");
  setVariable("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(hubCacheFolder(), "/xdg/huggingface/hub");
  setVariable("HF_HOME", "~/hf");
  EXPECT_EQ(hubCacheFolder(), "/home/u/hf/hub");
  setVariable("HUGGINGFACE_HUB_CACHE", "/old");
  EXPECT_EQ(hubCacheFolder(), "/old");
  setVariable("HF_HUB_CACHE", "$HOME${XDG_CACHE_HOME}/$MPK_NOT_SET/$");
  EXPECT_EQ(hubCacheFolder(), "/home/u/xdg/$MPK_NOT_SET/$");
}

TEST_F(Hub, PrefersTheProjectsOwnClient) {
  fs::create_directories(scratch / "build/bin");
  writeFile(scratch / "build/CMakeCache.txt", "");
  EXPECT_EQ(findHubClient(scratch / "build/bin"), scratch / "bin/hf");
  installClient(scratch / ".deps/venv/bin");
  EXPECT_EQ(findHubClient(scratch / "installed/bin"), scratch / "bin/hf");
  EXPECT_EQ(findHubClient(scratch / "build/bin"), scratch / ".deps/venv/bin/hf");
}

TEST_F(Hub, AHitRunsNothing) {
  putInCache(kSmallFiles);
  putInCache({"model.safetensors"});
  put(repository, {"refs/refs/pr/1"}, kCommit);
  for (const std::string &revision : Names{"main", "refs/pr/1", kCommit}) {
    request.revision = revision;
    EXPECT_EQ(resolve(), snapshot);
  }
  EXPECT_EQ(calls(), "");
  EXPECT_TRUE(reports.empty());
}

TEST_F(Hub, AnOptionalFileMustBeCachedOrKnownAbsent) {
  setVariable("HF_HUB_OFFLINE", "1");
  putInCache({"config.json", "model.safetensors"});
  EXPECT_THAT(refusal(), HasSubstr("lacks generation_config.json, tokenizer.json,"));
  put(repository / ".no_exist" / kCommit, {"generation_config.json"}, "");
  EXPECT_THAT(refusal(), HasSubstr("lacks tokenizer.json,"));
  putListing({"tokenizer.json"});
  EXPECT_THAT(refusal(), HasSubstr("tokenizer.json,"));
  putListing({"config.json"});
  EXPECT_EQ(resolve(), snapshot);
}

TEST_F(Hub, WhatTheClientRulesOutIsRememberedAndNotDownloaded) {
  putInCache(kSmallFiles);
  putInCache({"model.safetensors"});
  putListing(kSmallFiles);
  EXPECT_EQ(resolve(), snapshot);
  EXPECT_EQ(calls(), "");
  fs::remove(scratch / "calls");
  EXPECT_EQ(resolve(), snapshot);
  EXPECT_FALSE(fs::exists(scratch / "calls"));
  EXPECT_TRUE(reports.empty());
}

TEST_F(Hub, OfflineOnlyWhatIsNeededIsAMiss) {
  setVariable("HF_HUB_OFFLINE", "1");
  putInCache({"config.json", "model.safetensors"});
  putListing({"tokenizer.json", "generation_config.json"});
  request.needs.tokenizer = false;
  EXPECT_THAT(refusal(), HasSubstr("lacks generation_config.json, and"));
  request.needs.stopTokens = false;
  EXPECT_EQ(resolve(), snapshot);
}

TEST_F(Hub, TheTokenizersConfigIsNeededIfTheRepositoryIsKnownToHaveIt) {
  setVariable("HF_HUB_OFFLINE", "1");
  putInCache({"config.json", "generation_config.json", "tokenizer.json", "model.safetensors"});
  EXPECT_EQ(resolve(), snapshot);
  putListing({"tokenizer_config.json"});
  EXPECT_THAT(refusal(), HasSubstr("lacks at least one of tokenizer_config.json,"));

  setVariable("HF_HUB_OFFLINE", "0");
  put(remote, {"tokenizer_config.json"});
  setVariable("FAKE_HUB_FAILS_AT", "tokenizer_config.json");
  EXPECT_THROW(resolve(), Failure);
  request.needs.tokenizer = false;
  EXPECT_EQ(resolve(), snapshot);
  setVariable("FAKE_HUB_FAILS_AT", "");
  EXPECT_TRUE(fs::exists(resolve() / "tokenizer_config.json"));
}

TEST_F(Hub, AnAdapterIsRefusedBeforeAnyWeightsCome) {
  put(remote, {"adapter_config.json", "model.safetensors"});
  EXPECT_THAT(refusal(), HasSubstr("has an adapter"));
  put(remote, {"config.json"});
  EXPECT_THAT(refusal(), HasSubstr("has an adapter"));
  EXPECT_FALSE(fs::exists(snapshot / "model.safetensors"));
}

TEST_F(Hub, AnAdapterThatIsOnlyListedIsNotPassedOver) {
  setVariable("HF_HUB_OFFLINE", "1");
  putInCache({"config.json", "model.safetensors"});
  putListing({"adapter_config.json"});
  EXPECT_THAT(refusal(), HasSubstr("adapter"));
}

TEST_F(Hub, DownloadsOnlyTheWeightsThatTheConfigNames) {
  put(remote, {"model.safetensors", "1.safetensors", "2.safetensors"});
  put(remote, {"tuned/" + kIndex}, kTwoShards);
  put(remote, {"config.json"}, R"({"transformers_weights": "absent.safetensors"})");
  EXPECT_THAT(refusal(), HasSubstr("has no absent.safetensors"));
  put(remote, {"config.json"}, R"({"transformers_weights": "tuned/model.safetensors.index.json"})");
  EXPECT_TRUE(fs::exists(resolve() / "2.safetensors"));
  EXPECT_FALSE(fs::exists(snapshot / "model.safetensors"));
}

TEST_F(Hub, ALinkToADeletedBlobIsAMiss) {
  putInCache(kSmallFiles);
  fs::create_symlink("../../blobs/gone", snapshot / "model.safetensors");
  setVariable("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(refusal(), HasSubstr("lacks model.safetensors"));
}

TEST_F(Hub, AMissIsDownloadedOnceAndOnStandardError) {
  put(remote, {"config.json", "model.safetensors", "consolidated.safetensors"});
  testing::internal::CaptureStderr();
  EXPECT_EQ(resolve(), snapshot);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "progress of the client\nprogress of the client\nprogress of the client\n");
  EXPECT_EQ(calls(), checkpointCall());
  fs::remove(scratch / "bin/hf");
  EXPECT_EQ(resolve(), snapshot);
  EXPECT_THAT(reports, testing::ElementsAre(HasSubstr("downloading acme/tiny")));
}

TEST_F(Hub, DownloadsMissingShardsFromTheSameCommit) {
  put(remote, {"config.json", "1.safetensors", "2.safetensors"});
  put(remote, {kIndex}, kTwoShards);
  EXPECT_EQ(resolve(), snapshot);
  fs::remove(snapshot / "2.safetensors");
  EXPECT_EQ(resolve(), snapshot);
  EXPECT_EQ(calls(), checkpointCall() + call("1.safetensors 2.safetensors", kCommit) +
                         call("2.safetensors", kCommit));
}

TEST_F(Hub, DownloadsOnlyTheConfigOrTheNamedFile) {
  put(remote, {"config.json", "other/graph.json", "model.safetensors"});
  request.needs = {};
  EXPECT_EQ(resolve(), snapshot);
  request.needs = kAll;
  request.file = "other/graph.json";
  EXPECT_EQ(resolve(), snapshot / "other/graph.json");
  EXPECT_EQ(resolve(), snapshot / "other/graph.json");
  EXPECT_EQ(calls(), call("config.json") + call("other/graph.json"));
}

TEST_F(Hub, OfflineForbidsADownload) {
  put(remote, {"config.json", "model.safetensors"});
  setVariable("TRANSFORMERS_OFFLINE", "1");
  EXPECT_THAT(refusal(), HasSubstr("TRANSFORMERS_OFFLINE forbids"));
  setVariable("HF_HUB_OFFLINE", "True");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("no such file"), HasSubstr("HF_HUB_OFFLINE forbids")));
  EXPECT_EQ(calls(), "");
  setVariable("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(resolve(), snapshot);
}

TEST_F(Hub, SaysHowToGetAClient) {
  fs::remove(scratch / "bin/hf");
  EXPECT_THAT(refusal(), HasSubstr("pip install huggingface_hub"));
}

TEST_F(Hub, ExplainsAnUnknownRepository) {
  request.id = "acme/tniy";
  EXPECT_THAT(refusal(), AllOf(HasSubstr("acme/tniy: no such file"), HasSubstr("HF_TOKEN")));
}

TEST_F(Hub, AMistypedPathStaysOffTheNetwork) {
  fs::create_directory(scratch / "acme");
  EXPECT_THAT(refusal(), HasSubstr("no such file or folder in acme/"));
  EXPECT_EQ(calls(), "");
}

TEST_F(Hub, NamesWhatTheRepositoryLacks) {
  put(remote, {"config.json", "pytorch_model.bin"});
  EXPECT_THAT(refusal(), HasSubstr("only safetensors weights"));
  request.file = "model.onnx";
  EXPECT_THAT(refusal(), HasSubstr("has no model.onnx"));
}

TEST_F(Hub, AnInterruptedDownloadFailsAndCanContinue) {
  put(remote, {"config.json", "1.safetensors", "2.safetensors"});
  put(remote, {"tokenizer.json"});
  put(remote, {kIndex}, kTwoShards);
  for (const char *file : {"tokenizer.json", "2.safetensors"}) {
    setVariable("FAKE_HUB_FAILS_AT", file);
    EXPECT_THROW(resolve(), Failure);
  }
  setVariable("FAKE_HUB_FAILS_AT", "");
  EXPECT_TRUE(fs::exists(resolve() / "2.safetensors"));
}

TEST_F(Hub, RefusesNamesThatAreNotPlainFiles) {
  for (const char *name : {"", "../x", "/x", "--help", "*.bin", "onnx/"}) {
    request = {"acme/tiny", name, std::nullopt, kAll};
    EXPECT_THAT(refusal(), HasSubstr("as the revision"));
    request = {"acme/tiny", "main", name, kAll};
    EXPECT_THAT(refusal(), HasSubstr("one file inside the repository"));
  }
  request.file.reset();
  putInCache(kSmallFiles);
  put(snapshot, {kIndex}, R"({"weight_map": {"a": "--force-download"}})");
  EXPECT_THAT(refusal(), HasSubstr("--force-download"));
  EXPECT_EQ(calls(), "");
}

} // namespace
} // namespace mpk
