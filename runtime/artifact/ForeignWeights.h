// Weights bind by name, so those of a model with more layers or other constants would bind too.
// These functions throw BadInput for them.

#ifndef MPK_RUNTIME_ARTIFACT_FOREIGNWEIGHTS_H
#define MPK_RUNTIME_ARTIFACT_FOREIGNWEIGHTS_H

#include "runtime/artifact/Artifact.h"
#include "runtime/formats/WeightStore.h"
#include "support/Json.h"

#include <functional>

namespace mpk {

/// A tensor of a file or of a caller.
struct OfferedTensor {
  /// For messages.
  std::string place;
  /// Equal for two names of one tensor.
  const void *address;
  /// They have no type if they cannot be read.
  std::function<StoredTensor()> values;
};

using OfferedTensors = std::map<std::string, OfferedTensor>;

/// Imports the model that the weights' ONNX file or config describes, which takes the compiler, and
/// throws BadInput if that is not `graph`. Returns false if it cannot tell. Only
/// positions below `context` count.
using GraphJudge = bool (*)(const JsonValue &graph, const WeightStore &weights, int64_t context);

/// Whether a JSON graph has the ops and the names that a checkpoint's config gives.
bool isLikeCheckpoint(const JsonValue &graph, const Manifest &manifest);

class ForeignWeights {
public:
  /// `graph` is the JSON graph. Without `usesHead`, as for hidden states, any head will do.
  ForeignWeights(std::string_view graph, Manifest manifest, Provenance provenance, bool usesHead,
                 int64_t context);

  /// `judge` may be null.
  void refuseIn(const WeightStore &weights, GraphJudge judge) const;
  /// `rest`, which may be null, has the weights that are not offered.
  void refuseAmong(const OfferedTensors &offered, const WeightStore *rest) const;

private:
  void refuseOtherShapes(const WeightStore &weights) const;
  void refuseOtherOnnx(const WeightStore &weights, GraphJudge judge) const;
  void refuseOtherConstants(const OfferedTensors &offered) const;
  void refuseOtherScalars(const OfferedTensors &offered) const;

  JsonValue graph;
  Manifest manifest;
  Provenance provenance;
  bool usesHead;
  int64_t context;
};

} // namespace mpk

#endif
