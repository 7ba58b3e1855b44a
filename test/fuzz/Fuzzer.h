// Each *Fuzzer.cpp defines `kTarget`, and Fuzzer.cpp hands it to libFuzzer.
// See docs/development.md.

#ifndef MPK_TEST_FUZZ_FUZZER_H
#define MPK_TEST_FUZZ_FUZZER_H

#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>

namespace mpk::fuzz {

using Tree = nlohmann::json;

class Random {
public:
  explicit Random(unsigned seed) : engine(seed) {}

  size_t below(size_t count) { return engine() % count; }
  bool oneIn(size_t count) { return below(count) == 0; }
  const auto &among(const auto &choices) {
    return *std::next(std::begin(choices), below(std::size(choices)));
  }

private:
  std::minstd_rand engine;
};

/// A format as a tree of values, whose mutants get further than those of its bytes.
struct Codec {
  /// Throws if the bytes are too damaged.
  Tree (*decode)(std::string_view bytes);
  std::string (*encode)(const Tree &tree);
};

extern const Codec kJsonText;

struct Target {
  /// Returns or throws BadInput. Anything else is a fault.
  void (*read)(std::string_view bytes);
  const Codec *codec = nullptr;
  /// A further mutation that knows the format.
  void (*invent)(Tree &tree, Random &random) = nullptr;
};

extern const Target kTarget;

/// A path with these contents, until the next call.
std::filesystem::path fileWith(std::string_view bytes);

} // namespace mpk::fuzz

#endif
