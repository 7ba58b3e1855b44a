#ifndef MPK_MODELS_NAMES_H
#define MPK_MODELS_NAMES_H

#include "runtime/formats/Manifest.h"

namespace mpk {

/// How checkpoints name things, with what every family adds. A graph does not say which family it
/// came from, and an export or a copy by hand has the same names, so all graphs get the same one.
const Manifest &checkpointManifest();

} // namespace mpk

#endif
