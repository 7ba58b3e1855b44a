// The dialect's registration, and the parts of its syntax that TableGen cannot spell.

#include "ir/task/Task.h"

#include "ir/graph/Records.h"
#include "runtime/program/Target.h"
#include "runtime/quant/Packing.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

namespace {

using Operands = SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

ParseResult parseApplication(OpAsmParser &parser, StringAttr &kind, ArrayAttr &roles,
                             Operands &buffers, DictionaryAttr &parameters) {
  StringRef keyword;
  SmallVector<StringRef> names;
  NamedAttrList attributes;
  auto parseOperand = [&] {
    return failure(parser.parseKeyword(&names.emplace_back()) || parser.parseEqual() ||
                   parser.parseOperand(buffers.emplace_back()));
  };
  if (parser.parseKeyword(&keyword) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOperand) ||
      parser.parseOptionalAttrDict(attributes))
    return failure();
  kind = parser.getBuilder().getStringAttr(keyword);
  roles = parser.getBuilder().getStrArrayAttr(names);
  parameters = attributes.getDictionary(parser.getContext());
  return success();
}

void printApplication(OpAsmPrinter &printer, Operation * /*op*/, StringAttr kind, ArrayAttr roles,
                      OperandRange buffers, DictionaryAttr parameters) {
  printer << kind.getValue() << '(';
  llvm::interleaveComma(llvm::zip(roles.getAsValueRange<StringAttr>(), buffers), printer,
                        [&](auto pair) { printer << get<0>(pair) << " = " << get<1>(pair); });
  printer << ')';
  printer.printOptionalAttrDict(parameters.getValue());
}

ParseResult parseTile(OpAsmParser &parser, DenseI32ArrayAttr &tile) {
  SmallVector<int32_t> bounds;
  auto parseRange = [&] {
    return failure(parser.parseInteger(bounds.emplace_back()) || parser.parseColon() ||
                   parser.parseInteger(bounds.emplace_back()));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseRange))
    return failure();
  tile = parser.getBuilder().getDenseI32ArrayAttr(bounds);
  return success();
}

void printTile(OpAsmPrinter &printer, Operation * /*op*/, DenseI32ArrayAttr tile) {
  printer << '[' << tile[0] << ':' << tile[1] << ", " << tile[2] << ':' << tile[3] << ']';
}

ParseResult parseWaits(OpAsmParser &parser, Operands &events, DenseI32ArrayAttr &counts) {
  SmallVector<int32_t> values;
  auto parseWait = [&] {
    return failure(parser.parseOperand(events.emplace_back()) || parser.parseGreater() ||
                   parser.parseEqual() || parser.parseInteger(values.emplace_back()));
  };
  if (succeeded(parser.parseOptionalKeyword("waits")) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseWait))
    return failure();
  counts = parser.getBuilder().getDenseI32ArrayAttr(values);
  return success();
}

void printWaits(OpAsmPrinter &printer, Operation * /*op*/, OperandRange events,
                DenseI32ArrayAttr counts) {
  if (events.empty())
    return;
  printer << " waits(";
  llvm::interleaveComma(llvm::zip(events, counts.asArrayRef()), printer,
                        [&](auto pair) { printer << get<0>(pair) << " >= " << get<1>(pair); });
  printer << ')';
}

} // namespace

#include "ir/task/TaskDialect.cpp.inc"
#include "ir/task/TaskEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/task/TaskAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/task/TaskTypes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/task/TaskOps.cpp.inc"

void mpk::task::TaskDialect::initialize() {
  addAttributes<PackingAttr, TargetAttr>();
  addTypes<BufferType, EventType, OperatorType>();
  addOperations<
#define GET_OP_LIST
#include "ir/task/TaskOps.cpp.inc"
      >();
}
