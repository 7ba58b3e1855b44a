// Questions about a stored tensor's values. None leaves much of a mapped file resident.

#ifndef MPK_RUNTIME_FORMATS_STOREDVALUES_H
#define MPK_RUNTIME_FORMATS_STOREDVALUES_H

#include "runtime/formats/WeightStore.h"

namespace mpk {

/// Reals of different types can be equal.
bool haveEqualValues(const StoredTensor &left, const StoredTensor &right);
bool isAllZeros(const StoredTensor &tensor);
/// Of the type, the shape and the bytes. Artifacts store it, so it must never change.
std::string digestOf(const StoredTensor &tensor);
std::string digestOf(std::string_view bytes);

} // namespace mpk

#endif
