// Prints an artifact's payload without its code and its graph, which would only slow the fuzzer.

#include "runtime/artifact/Artifact.h"
#include "runtime/artifact/Envelope.h"
#include "support/Files.h"

#include <iostream>

// NOLINTNEXTLINE(bugprone-exception-escape): that ends it with the message.
int main(int argc, char **argv) {
  using namespace mpk;
  if (argc != 2) {
    std::cerr << "usage: ArtifactSeed FILE.mpk\n";
    return 2;
  }
  Artifact artifact = decodeArtifact(readFile(argv[1]), argv[1]).runnable.value();
  artifact.graph = artifact.kernel.ptx = artifact.kernel.cubin = "";
  std::cout << Envelope::open(encodeArtifact(artifact), argv[1]).payload;
  return 0;
}
