#ifndef MPK_RUNTIME_PROGRAM_TARGETTIMING_H
#define MPK_RUNTIME_PROGRAM_TARGETTIMING_H

#include "runtime/program/Target.h"

namespace mpk {

/// The H100's, where neither the target's file nor a built-in target of that card says otherwise.
vgpu::Timing timingOf(const Target &target);

/// The built-in target that describes this card, if there is one.
const Target *findBuiltIn(const Target &card);

/// `timing` with what a target file says of it. Empty if the file says nothing.
std::optional<vgpu::Timing> readTiming(const JsonValue &description, vgpu::Timing timing);
/// The keys of a target file.
nlohmann::json toJson(const vgpu::Timing &timing);

} // namespace mpk

#endif
