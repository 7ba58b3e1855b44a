#ifndef MPK_RUNTIME_ARTIFACT_STATEDSETTINGS_H
#define MPK_RUNTIME_ARTIFACT_STATEDSETTINGS_H

#include "runtime/formats/Manifest.h"
#include "support/Json.h"

namespace mpk {

/// Reads a config as Python writes it. Infinity and NaN, which JSON lacks, become strings.
JsonValue loadStatedSettings(const std::filesystem::path &config);

/// Throws BadInput, with the key, if the config states one of the manifest's settings with a value
/// that a decoder's JSON graph has nowhere. It knows no family, and so neither defaults nor what
/// follows from several keys.
void refuseOtherSettings(const Manifest &manifest, const JsonValue &graph, const JsonValue &config,
                         int64_t context);

} // namespace mpk

#endif
