include "mlir/IR/AttrTypeBase.td"

// An attribute that stands for the runtime's struct `value`. See Records.h.
class Record<Dialect dialect, string name, string keyword, string value> : AttrDef<dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins "::mlir::DictionaryAttr":$fields);
  let assemblyFormat = "`<` custom<Fields>($fields) `>`";
  let extraClassDeclaration = [{
    static }] # name # [{Attr of(::mlir::MLIRContext *context, const }] # value # [{ &value);
    /// Throws BadInput for fields that have not been verified.
    static }] # value # [{ read(::mlir::DictionaryAttr fields);
    }] # value # [{ getValue() const;
  }];
  let extraClassDefinition = value # [{ ($cppClass::getValue)() const { return read(getFields()); }
    ::llvm::LogicalResult $cppClass::verify(
        ::llvm::function_ref<::mlir::InFlightDiagnostic()> emitError, ::mlir::DictionaryAttr fields) {
      return verifyByReading(emitError, [&] { read(fields); });
    }
  }];
  let genVerifyDecl = 1;
}
