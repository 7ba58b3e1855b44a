// A record is an attribute that stands for one of the runtime's structs. It is written as a
// dictionary with the keys of that struct's JSON form, and the struct's own reader verifies it.

#ifndef MPK_IR_GRAPH_RECORDS_H
#define MPK_IR_GRAPH_RECORDS_H

#include <mlir/IR/OpImplementation.h>

namespace mpk {

class JsonValue;

/// Throws BadInput, naming `what`, unless each field is a boolean, an integer or a string.
JsonValue jsonOf(mlir::DictionaryAttr fields, llvm::StringRef what);
/// The reverse, from the text of an object. Null if it is no such object.
mlir::DictionaryAttr fieldsOf(mlir::MLIRContext *context, llvm::StringRef json);

/// Runs `read`, and emits what it throws.
mlir::LogicalResult verifyByReading(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                                    llvm::function_ref<void()> read);

/// A dictionary, or the same as JSON text.
mlir::ParseResult parseFields(mlir::AsmParser &parser, mlir::DictionaryAttr &fields);
void printFields(mlir::AsmPrinter &printer, mlir::DictionaryAttr fields);

/// An op leaves out the name of the attribute.
template <typename Record>
mlir::ParseResult parseRecord(mlir::OpAsmParser &parser, Record &record) {
  llvm::SMLoc place = parser.getCurrentLocation();
  mlir::DictionaryAttr fields;
  if (parseFields(parser, fields))
    return mlir::failure();
  record = parser.getChecked<Record>(place, parser.getContext(), fields);
  return mlir::success(bool(record));
}

template <typename Record>
void printRecord(mlir::OpAsmPrinter &printer, mlir::Operation * /*op*/, Record record) {
  printFields(printer, record.getFields());
}

} // namespace mpk

#endif
