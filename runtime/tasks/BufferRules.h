#ifndef MPK_RUNTIME_TASKS_BUFFERRULES_H
#define MPK_RUNTIME_TASKS_BUFFERRULES_H

#include "runtime/program/Program.h"

namespace mpk {

/// Throws BadInput, by name, unless each buffer is sound whatever uses it. The program's options
/// must have been checked.
void checkBuffers(const Program &program);

} // namespace mpk

#endif
