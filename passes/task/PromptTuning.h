// The parameters of the prompt plan's tasks. They follow from the target and the tuning alone.

#ifndef MPK_PASSES_TASK_PROMPTTUNING_H
#define MPK_PASSES_TASK_PROMPTTUNING_H

#include "runtime/tasks/TiledLinear.h"

namespace mpk {

std::map<std::string, Parameter> tuneTiledLinear(const TiledFormat &format, bool isOnOutputRows,
                                                 const CompileOptions &options);

std::map<std::string, Parameter> tunePromptAttention(ElementType cache, int64_t headSize,
                                                     const CompileOptions &options);

} // namespace mpk

#endif
