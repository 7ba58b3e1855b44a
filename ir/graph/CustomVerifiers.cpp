#include "ir/graph/Graph.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

using namespace mlir;

namespace mpk::graph {
namespace {

bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name, [](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
}

LogicalResult verifyOperands(CustomOp op, StringRef what, ValueRange operands, ArrayAttr regions) {
  if (operands.size() != regions.size())
    return op.emitOpError("expected as many ")
           << what << "s as " << op.getFunction().getName() << " declares, " << regions.size()
           << ", found " << operands.size();
  int64_t width = widthOf(op);
  for (auto [index, operand, reads] : llvm::enumerate(operands, regions.getAsRange<ReadsAttr>())) {
    // A weight without dimensions is for its own op to refuse.
    if (reads.getGroup() == 0 || tensorTypeOf(operand).getRank() == 0)
      continue;
    RankedTensorType type = tensorTypeOf(operand);
    int64_t extent = type.isDynamicDim(0) ? widthOf(operand) : type.getDimSize(0);
    int64_t wanted = llvm::divideCeilSigned(width, reads.getPer());
    if (llvm::divideCeilSigned(extent, reads.getGroup()) != wanted)
      return op.emitOpError("expected ")
             << what << " " << index << " to make " << wanted << " groups of " << reads.getGroup()
             << ", one per " << reads.getPer() << " of the result's " << width
             << " columns, found a length of " << extent;
  }
  return success();
}

} // namespace

LogicalResult ReadsAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t group,
                                int64_t per) {
  bool readsAll = group == 0 && per == 0;
  if (readsAll || (std::min(group, per) >= 1 && std::max(group, per) <= kMaxExtent))
    return success();
  return emitError() << "expected sizes from 1 to " << kMaxExtent << ", found " << group << " per "
                     << per;
}

LogicalResult FunctionAttr::verify(function_ref<InFlightDiagnostic()> emitError, StringAttr name,
                                   StringAttr language, ArrayAttr inputs, ArrayAttr weights,
                                   int64_t granule, int64_t sharedBytes, StringAttr source) {
  if (!isIdentifier(name))
    return emitError() << "expected a name that is a C identifier, found " << name;
  if (language != "cuda" && language != "nvvm")
    return emitError() << "expected the language cuda or nvvm, found " << language;
  if (inputs.empty() || std::max(inputs.size(), weights.size()) > kMaxCustomOperands)
    return emitError() << "expected 1 to " << kMaxCustomOperands << " inputs and at most "
                       << kMaxCustomOperands << " weights, found " << inputs.size() << " and "
                       << weights.size();
  for (ArrayAttr regions : {inputs, weights})
    if (!llvm::all_of(regions, llvm::IsaPred<ReadsAttr>))
      return emitError() << "expected a #graph.reads for each operand, found " << regions;
  if (granule < 1 || granule > kMaxExtent)
    return emitError() << "expected a granule from 1 to " << kMaxExtent << ", found " << granule;
  if (sharedBytes < 0 || sharedBytes > kMaxExtent)
    return emitError() << "expected shared_bytes from 0 to " << kMaxExtent << ", found "
                       << sharedBytes;
  if (!llvm::json::isUTF8(source.strref()) || source.strref().contains('\0'))
    return emitError() << "expected a source of UTF-8 text, found other bytes";
  return success();
}

LogicalResult CustomOp::verify() {
  return failure(failed(verifyOperands(*this, "input", getInputs(), getFunction().getInputs())) ||
                 failed(verifyOperands(*this, "weight", getWeights(), getFunction().getWeights())));
}

} // namespace mpk::graph
