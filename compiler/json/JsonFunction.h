// An entry of a JSON graph's "functions". docs/custom-tasks.md describes it.

#ifndef MPK_COMPILER_JSON_JSONFUNCTION_H
#define MPK_COMPILER_JSON_JSONFUNCTION_H

#include "ir/graph/GraphBuilder.h"
#include "support/Json.h"

namespace mpk {

/// Throws BadInput with the entry's path.
graph::FunctionAttr readJsonFunction(graph::GraphBuilder &builder, const JsonValue &entry);

/// With a string for each line of its source.
std::string writeJsonFunction(graph::FunctionAttr function);

} // namespace mpk

#endif
