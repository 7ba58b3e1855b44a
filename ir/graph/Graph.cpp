#include "ir/graph/Graph.h"

#include "ir/graph/Records.h"
#include "runtime/quant/StoredFormat.h"
#include "support/Json.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/graph/GraphDialect.cpp.inc"
#include "ir/graph/GraphEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/graph/GraphAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/graph/GraphTypes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/graph/GraphOps.cpp.inc"

namespace mpk::graph {

FormatAttr FormatAttr::of(mlir::MLIRContext *context, const quant::StoredFormat &value) {
  return get(context, fieldsOf(context, toText(value)));
}

quant::StoredFormat FormatAttr::read(mlir::DictionaryAttr fields) {
  return quant::readStoredFormat(jsonOf(fields, "format"));
}

OutputOp ModelOp::getOutput() { return mlir::cast<OutputOp>(getBody()->getTerminator()); }

llvm::SmallVector<std::pair<llvm::StringRef, mlir::Value>> OutputOp::getNamedOutputs() {
  llvm::SmallVector<std::pair<llvm::StringRef, mlir::Value>> outputs;
  for (auto [index, value] : llvm::enumerate(getNamed()))
    outputs.emplace_back(mlir::cast<mlir::StringAttr>(getNamesAttr()[index]), value);
  return outputs;
}

void OutputOp::addNamedOutput(llvm::StringRef name, mlir::Value value) {
  auto all = getNamedOutputs();
  all.emplace_back(name, value);
  setNamesAttr(
      mlir::Builder(getContext()).getStrArrayAttr(llvm::to_vector(llvm::make_first_range(all))));
  getNamedMutable().append(value);
}

void AttentionOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects) {
  for (mlir::MutableOperandRange cache : {getKeyCacheMutable(), getValueCacheMutable()})
    for (mlir::OpOperand &state : cache) {
      effects.emplace_back(mlir::MemoryEffects::Read::get(), &state);
      effects.emplace_back(mlir::MemoryEffects::Write::get(), &state);
    }
}

void GraphDialect::initialize() {
  addAttributes<FormatAttr, FrequenciesAttr, FunctionAttr, ReadsAttr>();
  addTypes<PagedType>();
  addOperations<
#define GET_OP_LIST
#include "ir/graph/GraphOps.cpp.inc"
      >();
}

} // namespace mpk::graph
