// The verifiers of the task dialect. Whether a schedule is safe is the business of `mpk-verify`.

#include "ir/task/Task.h"

#include "ir/graph/ElementTypes.h"
#include "ir/graph/Records.h"
#include "runtime/tasks/Signature.h"
#include "support/Error.h"

#include <llvm/ADT/StringSet.h>

using namespace mlir;

namespace mpk::task {
namespace {

template <typename Declaration>
LogicalResult verifyNamesDiffer(Block &body) {
  DenseMap<StringAttr, Declaration> byName;
  for (Declaration op : body.getOps<Declaration>()) {
    auto [earlier, isNew] = byName.try_emplace(op.getNameAttr(), op);
    if (isNew)
      continue;
    InFlightDiagnostic error = op.emitOpError("repeats the name ") << op.getNameAttr();
    error.attachNote(earlier->second.getLoc()) << "first declared here";
    return error;
  }
  return success();
}

bool isElement(Type type) { return !type.isIndex() && graph::elementTypeOf(type); }

bool areSources(ArrayAttr list) {
  for (size_t i = 0; i < list.size(); i += 2) {
    auto held = i + 1 < list.size() ? dyn_cast<TypeAttr>(list[i + 1]) : nullptr;
    auto type = held ? dyn_cast<RankedTensorType>(held.getValue()) : nullptr;
    if (!isa<StringAttr>(list[i]) || !type || !type.hasStaticShape() ||
        !isElement(type.getElementType()))
      return false;
  }
  return true;
}

LogicalResult verifySignature(OperatorOp op) {
  std::vector<Buffer> buffers;
  return verifyByReading(
      [&] { return emitError(op.getLoc()) << "operator '" << op.getName() << "': "; },
      [&] {
        Operator value = op.getValue([&](Value operand) {
          // One that is declared later has not been verified.
          auto buffer = operand.getDefiningOp<BufferOp>();
          mlir::Operation *user = buffer ? buffer->getBlock()->findAncestorOpInBlock(*op) : nullptr;
          if (!user || !buffer->isBeforeInBlock(user))
            throw BadInput("expected buffers that are declared before it");
          buffers.push_back(buffer.getValue());
          return buffers.size() - 1;
        });
        signatureOf(value.kind).check(value, buffers);
      });
}

} // namespace

mlir::Operation *ProgramOp::getGraph() {
  Block &body = *getBody();
  return llvm::hasSingleElement(body) && isa<graph::ModelOp, graph::NetworkOp>(body.front())
             ? &body.front()
             : nullptr;
}

LogicalResult ProgramOp::verifyRegions() {
  if (getGraph())
    return success();
  for (mlir::Operation &op : getOps())
    if (!isa<BufferOp, OperatorOp, EventOp, RunOp, PlanOp>(op))
      return op.emitOpError("cannot be in a program, which holds buffers, operators, events, "
                            "tasks and plans");
  return failure(failed(verifyNamesDiffer<BufferOp>(*getBody())) ||
                 failed(verifyNamesDiffer<OperatorOp>(*getBody())) ||
                 failed(verifyNamesDiffer<EventOp>(*getBody())));
}

LogicalResult PlanOp::verifyRegions() {
  for (mlir::Operation &op : getOps())
    if (!isa<OperatorOp, EventOp, RunOp>(op))
      return op.emitOpError("cannot be in a plan, which holds operators, events and tasks");
  return failure(failed(verifyNamesDiffer<OperatorOp>(*getBody())) ||
                 failed(verifyNamesDiffer<EventOp>(*getBody())));
}

LogicalResult BufferOp::verify() {
  auto type = dyn_cast<MemRefType>(getLayout());
  if (!type || !type.hasStaticShape() || type.getRank() < 1 || type.getRank() > 2 ||
      !type.getLayout().isIdentity() || type.getMemorySpace())
    return emitOpError("expected a plain static memref of rank 1 or 2, found ") << getLayout();
  Type element = type.getElementType();
  if (!isElement(element))
    return emitOpError(
               "expected elements of bf16, f16, f32, f64, i1 or integers of 8 to 64 bits, found ")
           << element;
  if (ArrayAttr sources = getSourcesAttr();
      sources ? !areSources(sources) : getFormula() || getFormat() || getSelection())
    return emitOpError(
        "expected the sources of a derived weight: names, each followed by a tensor type");
  if (getOffset() && getKind() != BufferKind::Scratch && getKind() != BufferKind::Inbox)
    return emitOpError("has an offset, which only scratch buffers have");
  if (getFrequencies().has_value() != (getKind() == BufferKind::Rotary))
    return emitOpError("must have frequencies if it is a rotary table, and only then");
  return success();
}

LogicalResult OperatorOp::verify() {
  if (getRoles().size() != getBuffers().size())
    return emitOpError("expected a role for each of ")
           << getBuffers().size() << " buffers, found " << getRoles().size();
  llvm::StringSet<> seen;
  for (StringRef role : getRoles().getAsValueRange<StringAttr>())
    if (!seen.insert(role).second)
      return emitOpError("has the operand '") << role << "' twice";
  for (NamedAttribute parameter : getParameters()) {
    auto integer = dyn_cast<IntegerAttr>(parameter.getValue());
    if (integer ? !integer.getType().isSignlessInteger(64)
                : !isa<FloatAttr, StringAttr>(parameter.getValue()))
      return emitOpError("expected an i64, a float or a string for ")
             << parameter.getName() << ", found " << parameter.getValue();
  }
  return verifySignature(*this);
}

LogicalResult RunOp::verify() {
  ArrayRef<int32_t> tile = getTile();
  if (tile.size() != 4)
    return emitOpError("expected a tile of two ranges, found ") << tile.size() / 2;
  for (size_t i : {0, 2})
    if (tile[i] < 0 || tile[i] >= tile[i + 1])
      return emitOpError("expected a range with 0 <= begin < end, found ")
             << tile[i] << ":" << tile[i + 1];
  uint64_t workers = (*this)->getParentOfType<ProgramOp>().getWorkers();
  if (getWorker() && *getWorker() >= workers)
    return emitOpError("expected a worker below ") << workers << ", found " << *getWorker();
  if (getCounts().size() != getWaits().size())
    return emitOpError("expected a count for each of ")
           << getWaits().size() << " waits, found " << getCounts().size();
  for (int32_t count : getCounts())
    if (count < 1)
      return emitOpError("expected a wait for at least 1 signal, found ") << count;
  for (Value operand : getOperands())
    if (operand.getParentBlock() != (*this)->getBlock())
      return emitOpError("uses an operator or an event of another plan");
  llvm::SmallDenseSet<Value> seen;
  for (Value event : getSignals())
    if (!seen.insert(event).second)
      return emitOpError("signals an event twice");
  return success();
}

} // namespace mpk::task
