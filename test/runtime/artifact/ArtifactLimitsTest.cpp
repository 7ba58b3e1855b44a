#include "runtime/artifact/AbiHash.h"
#include "runtime/artifact/Artifact.h"
#include "runtime/artifact/Envelope.h"
#include "runtime/device/Abi.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk {
namespace {

using namespace std::string_literals;
using nlohmann::json;
using testing::HasSubstr;

std::string refusalOfPayload(const std::string &payload) {
  std::string file = Envelope{.abi = abiHash(), .payload = payload}.seal();
  return test::refusal([&] { decodeArtifact(file, "a.mpk"); });
}

TEST(ArtifactLimits, AHugeSizeIsRefusedBeforeAnythingIsUnpacked) {
  // The versions, and the start of a zstd frame that holds 2^29 + 1 bytes.
  std::string rest = "\1\0\0\0\1\0\0\0\x28\xb5\x2f\xfd\xa0\1\0\0\x20"s;
  uint64_t checksum = XXH3_64bits(rest.data(), rest.size());
  std::string file = std::string(Envelope::kMagic) +
                     std::string(reinterpret_cast<const char *>(&checksum), sizeof checksum) + rest;
  EXPECT_THAT(test::refusal([&] { decodeArtifact(file, "a.mpk"); }),
              HasSubstr("536870913 bytes; the limit is 536870912"));
}

TEST(ArtifactLimits, NoneIsWrittenThatCouldNotBeRead) {
  Envelope envelope{.payload = std::string((512 << 20) + 1, 0)};
  EXPECT_THAT(test::refusal([&] { envelope.seal(); }), HasSubstr("the limit is 536870912"));
}

TEST(ArtifactLimits, ThePayloadIsBoundedBeforeItIsParsed) {
  EXPECT_THAT(refusalOfPayload(std::string(1 << 20, '\x81')), HasSubstr("more than 16 levels"));
  // Strings within strings: alone, as a key, as an element, and after a list that has ended.
  for (const char *before : {"", "\xa1", "\x82\1", "\x82\x80"})
    for (char head : {'\x5f', '\x7f'})
      EXPECT_THAT(refusalOfPayload(before + std::string(1 << 20, head)),
                  HasSubstr("without a length"));
  EXPECT_THAT(refusalOfPayload(std::string(1 << 20, '\xc6')), HasSubstr("invalid byte: 0xC6"));
  EXPECT_THAT(refusalOfPayload("\x9a\1\0\0\0"s + std::string(1 << 24, '\xa0')),
              HasSubstr("more than 16777216 values"));
  EXPECT_THAT(refusalOfPayload("\x5b" + std::string(8, '\xff')), HasSubstr("end of input"));
}

TEST(ArtifactLimits, NoNumberIsCutToFit) {
  Artifact artifact;
  artifact.program.options = CompileOptions().resolved(64);
  artifact.program.plans = {{.operators = {Operator()}, .tasks = {Task()}}};
  artifact.kernel.kinds = {{0}};
  json payload = json::from_cbor(Envelope::open(encodeArtifact(artifact), "a.mpk").payload);
  for (const auto &[place, number] : {std::pair<const char *, json>{"/tasks/0/1", 1e300},
                                      {"/tasks/0/2", INT64_MIN},
                                      {"/tasks/0/5", int64_t(1) << 32}}) {
    json changed = payload;
    changed[json::json_pointer(place)] = number;
    std::string bytes;
    json::to_cbor(changed, bytes);
    EXPECT_THAT(refusalOfPayload(bytes), HasSubstr("in place of an integer")) << place;
  }
}

} // namespace
} // namespace mpk
