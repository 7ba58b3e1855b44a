#ifndef MPK_RUNTIME_ARTIFACT_STATEDSETTINGS_H
#define MPK_RUNTIME_ARTIFACT_STATEDSETTINGS_H

#include "runtime/support/Json.h"

namespace mpk {

/// Throws BadInput, with the key, if the config states a value that a decoder's JSON graph has
/// nowhere. It knows no family, and so neither defaults nor what follows from several keys.
void refuseOtherSettings(const JsonValue &graph, const JsonValue &config);

} // namespace mpk

#endif
