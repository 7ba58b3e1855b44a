#include "test/fuzz/Fuzzer.h"

#include "support/Error.h"
#include "test/fuzz/Mutation.h"

#include <sys/mman.h>
#include <unistd.h>

namespace mpk::fuzz {
namespace {

/// tools/fuzz reads these, since a target that refuses everything tests little.
struct Counts {
  ~Counts() { fmt::print(stderr, "accepted {} refused {}\n", accepted, refused); }

  int64_t accepted = 0;
  int64_t refused = 0;
} counts;

/// The coverage of an input can depend on addresses. A run that keeps no mutant is the same
/// anywhere.
const bool kKeepsMutants = std::getenv("MPK_FUZZ_SEEDS_ONLY") == nullptr;
bool isPastSeeds = false;

std::string_view viewOf(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

/// Empty if an input or the result does not suit the codec.
std::string mutateTree(std::string_view bytes, std::optional<std::string_view> other,
                       Random &random) {
  try {
    Tree tree = kTarget.codec->decode(bytes);
    if (other)
      graft(tree, kTarget.codec->decode(*other), random);
    else if (kTarget.invent && random.oneIn(2))
      kTarget.invent(tree, random);
    else
      mutate(tree, random);
    return kTarget.codec->encode(tree);
  } catch (const std::exception &) {
    return "";
  }
}

size_t copyIfFits(const std::string &bytes, uint8_t *out, size_t room) {
  return bytes.size() <= room ? bytes.copy(reinterpret_cast<char *>(out), room) : 0;
}

} // namespace

const Codec kJsonText = {
    [](std::string_view bytes) { return Tree::parse(bytes); },
    [](const Tree &tree) { return tree.dump(-1, ' ', false, Tree::error_handler_t::replace); }};

std::filesystem::path fileWith(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 ||
      pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw Failure("cannot keep the input in a file");
  return fmt::format("/proc/self/fd/{}", descriptor);
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const uint8_t *data,
                                                                     size_t size) {
  try {
    kTarget.read(viewOf(data, size));
    ++counts.accepted;
  } catch (const BadInput &) {
    ++counts.refused;
    // Not kept: its mutants would mostly be refused for the same reason.
    if (kTarget.codec)
      return -1;
  }
  return isPastSeeds && !kKeepsMutants ? -1 : 0;
}

extern "C" [[gnu::visibility("default")]] size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  isPastSeeds = true;
  Random random(seed);
  if (kTarget.codec && !random.oneIn(10))
    if (size_t made = copyIfFits(mutateTree(viewOf(data, size), std::nullopt, random), data, room))
      return made;
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" [[gnu::visibility("default")]] size_t
LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t otherSize,
                          uint8_t *out, size_t room, unsigned seed) {
  isPastSeeds = true;
  Random random(seed);
  if (!kTarget.codec)
    return 0;
  return copyIfFits(mutateTree(viewOf(data, size), viewOf(other, otherSize), random), out, room);
}

// NOLINTEND(readability-identifier-naming)

} // namespace mpk::fuzz
