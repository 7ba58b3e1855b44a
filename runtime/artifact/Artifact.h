#ifndef MPK_RUNTIME_ARTIFACT_ARTIFACT_H
#define MPK_RUNTIME_ARTIFACT_ARTIFACT_H

#include "runtime/formats/Manifest.h"
#include "runtime/program/Program.h"

namespace mpk {

/// What ptxas reported of the kernel.
struct KernelResources {
  int64_t registers = 0;
  int64_t spillBytes = 0;
  int64_t stackBytes = 0;
};

struct Kernel {
  static constexpr const char *kEntry = "mpk_kernel";

  /// For each plan and each of its operators, the case of the kernel's switch that runs it.
  std::vector<std::vector<uint32_t>> kinds;
  std::string ptx;
  std::string cubin;
  KernelResources resources;
  /// It records the times of its tasks. Such a kernel is never stored.
  bool traces = false;
};

/// What tells a model's own weights from another's, beyond its graph. A checkpoint needs none of
/// it, so all its forms give one artifact.
struct Provenance {
  /// The user gave the graph, which may use any part of a file's tensors.
  bool isUsersGraph = false;
  /// It is written by hand, and would be taken for a checkpoint's. Only then is the above stored.
  bool resemblesCheckpoint = false;
  /// For an ONNX file, its onnx::digestOf().
  std::string onnxGraph = {};
  /// Each of that file's tensors, with the digest of its values if those were compiled in.
  std::map<std::string, std::string> onnxTensors = {};

  bool isOnnx() const { return !onnxGraph.empty(); }
  /// Those whose values were not compiled in.
  std::set<std::string> boundTensors() const;
};

/// A compiled model. It holds no weights, addresses or paths.
struct Artifact {
  /// The JSON graph that it was compiled from, with `program.options`.
  std::string graph;
  Program program;
  Kernel kernel;
  Manifest manifest = {};
  Provenance provenance = {};
};

/// An artifact of any release. Its graph and options can always be read.
struct StoredArtifact {
  std::string graph;
  CompileOptions options;
  /// Empty if it was made for another device ABI, and so must be compiled again.
  std::optional<Artifact> runnable;
  Provenance provenance = {};
  /// Of such an artifact, the outline alone: enough to keep its schedule, which may have been
  /// edited.
  std::optional<Program> outdatedProgram = std::nullopt;
};

bool looksLikeArtifact(std::string_view bytes);

/// The same artifact always gives the same bytes.
std::string encodeArtifact(const Artifact &artifact);

/// Throws BadInput, naming `origin`, if the bytes are damaged or from a later release.
StoredArtifact decodeArtifact(std::string_view bytes, const std::string &origin);

} // namespace mpk

#endif
