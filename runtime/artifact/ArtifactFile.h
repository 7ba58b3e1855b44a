#ifndef MPK_RUNTIME_ARTIFACT_ARTIFACTFILE_H
#define MPK_RUNTIME_ARTIFACT_ARTIFACTFILE_H

#include "runtime/artifact/Artifact.h"
#include "support/FileLedger.h"
#include "support/Files.h"

#include <fstream>

namespace mpk {

/// As checkOutput, but an artifact may replace one that was read, which is how it is upgraded.
inline void checkArtifactOutput(const std::filesystem::path &path) {
  std::string start(64, 0);
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path).read(start.data(), std::ssize(start));
  if (looksLikeArtifact(start))
    checkWritable(path);
  else
    checkOutput(path);
}

} // namespace mpk

#endif
