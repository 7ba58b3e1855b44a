// What the readers and writers of both kinds of JSON graph share.

#ifndef MPK_COMPILER_JSON_JSONFIELDS_H
#define MPK_COMPILER_JSON_JSONFIELDS_H

#include "runtime/formats/WeightStore.h"
#include "runtime/formula/TensorGraph.h"
#include "support/Json.h"

namespace mpk {

/// Refuses other keys, and nulls.
void checkKeys(const JsonValue &object, const std::vector<std::string_view> &known);
/// So that null cannot pass for an absent key, as it does in `JsonValue::find`.
void refuseNulls(const JsonValue &object);
/// Every version is read alike, since each only added to the one before.
void checkVersion(const JsonValue &graph);
ElementType readElementType(const JsonValue &dtype);
Shape readShape(const JsonValue &shape);
/// One string, or a string for each line.
std::string readLines(const JsonValue &text);
/// Throws BadInput unless `store` has the weight as it is declared.
void checkStored(const JsonValue &declaration, const Shape &shape, const WeightStore &store);

/// Keys with their values as JSON text. A field without text is left out.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

std::string writeObject(const Fields &fields);
/// Its name, type and shape.
Fields declarationOf(const formula::Tensor &tensor);

} // namespace mpk

#endif
