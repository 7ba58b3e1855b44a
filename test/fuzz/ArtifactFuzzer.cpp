// An artifact's payload, which is sealed here so that mutants pass the checksum, through the proof
// that precedes a launch. A whole file gets a right checksum too.

#include "runtime/artifact/AbiHash.h"
#include "runtime/artifact/Artifact.h"
#include "runtime/artifact/Cbor.h"
#include "runtime/artifact/Envelope.h"
#include "runtime/device/Abi.h"
#include "runtime/host/Queues.h"
#include "runtime/tasks/Proof.h"
#include "test/fuzz/Fuzzer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk::fuzz {
namespace {

std::string sealed(std::string_view bytes) {
  constexpr size_t kChecksumAt = 8, kSummedFrom = 16;
  if (!looksLikeArtifact(bytes))
    return Envelope{.abi = abiHash(), .payload = std::string(bytes)}.seal();
  std::string file(bytes);
  file.resize(std::max(file.size(), kSummedFrom));
  uint64_t checksum = XXH3_64bits(file.data() + kSummedFrom, file.size() - kSummedFrom);
  return file.replace(kChecksumAt, sizeof checksum, reinterpret_cast<const char *>(&checksum),
                      sizeof checksum);
}

void read(std::string_view bytes) {
  std::optional<Artifact> artifact = decodeArtifact(sealed(bytes), "model.mpk").runnable;
  if (!artifact)
    return;
  const Program &program = artifact->program;
  std::optional<CheckedProgram> checked;
  try {
    checked.emplace(proveRunnable(program));
  } catch (const Failure &unsafe) {
    throw BadInput("{}", unsafe.what());
  }
  for (const CheckedPlan &plan : checked->plans())
    for (uint32_t index = 0; index < plan.plan.operators.size(); ++index)
      plan[index].specialise();
  linkQueues(*artifact, *checked, std::vector<Placement>(program.buffers.size()));
}

constexpr Codec kPayload = {[](std::string_view bytes) {
                              checkCbor(bytes);
                              return Tree::from_cbor(bytes);
                            },
                            [](const Tree &tree) {
                              std::string bytes;
                              Tree::to_cbor(tree, bytes);
                              return bytes;
                            }};

} // namespace

const Target kTarget = {read, &kPayload};

} // namespace mpk::fuzz
