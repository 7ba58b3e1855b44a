// A JSON graph or a config.json. tools/fuzz runs it on the seeds of each in turn.

#include "test/fuzz/Compiling.h"
#include "test/fuzz/Fuzzer.h"

namespace mpk::fuzz {
namespace {

void read(std::string_view bytes) {
  writeAndTile(Compilation::fromJson(JsonValue::parse(bytes, "model.json"), nullptr));
}

} // namespace

const Target kTarget = {read, &kJsonText};

} // namespace mpk::fuzz
