#ifndef MPK_COMPILER_CODEGEN_TASKCONFIG_H
#define MPK_COMPILER_CODEGEN_TASKCONFIG_H

#include "runtime/tasks/Signature.h"
#include "runtime/tasks/Specialisation.h"

namespace mpk {

/// The members of a task template's Config as CUDA source, but for a custom function's `call`.
std::string writeConfigMembers(const Signature &signature, const Specialisation &specialisation);

} // namespace mpk

#endif
