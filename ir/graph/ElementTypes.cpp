#include "ir/graph/ElementTypes.h"

#include "runtime/formats/Scalar.h"

#include <mlir/IR/Builders.h>

using namespace mlir;

namespace mpk::graph {

Type typeOf(MLIRContext *context, ElementType type) {
  Builder builder(context);
  if (isHalf(type))
    return type == ElementType::F16 ? builder.getF16Type() : builder.getBF16Type();
  if (isReal(type))
    return type == ElementType::F32 ? builder.getF32Type() : builder.getF64Type();
  if (type == ElementType::Bool)
    return builder.getI1Type();
  return isUnsigned(type) ? builder.getIntegerType(8 * bytesOf(type), false)
                          : builder.getIntegerType(8 * bytesOf(type));
}

std::optional<ElementType> elementTypeOf(Type type) {
  if (type.isIndex())
    return ElementType::I64;
  for (const ElementTraits &traits : kElementTypes)
    if (typeOf(type.getContext(), traits.type) == type)
      return traits.type;
  return std::nullopt;
}

} // namespace mpk::graph
