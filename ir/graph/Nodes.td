// What makes an op a node of the JSON graph. Its reader, its writer and its schema all follow from
// the op's arguments: each is a key of the same name, and its constraint says how it is spelled.

include "mlir/IR/OpBase.td"

// A second base of a constraint. `form` is a case of Field::Form, and `schema` is JSON Schema.
class Spelled<string form, string schema = [{ {"$ref": "#/$defs/name"} }]> {
  string jsonForm = form;
  string jsonSchema = schema;
}

def Graph_NodeOpInterface : OpInterface<"NodeOpInterface"> {
  let cppNamespace = "::mpk::graph";
  let description = "An op that describes its operands and attributes.";
  let methods = [
    StaticInterfaceMethod<"Its arguments, in order.", "::llvm::ArrayRef<Field>", "getFields">,
    StaticInterfaceMethod<"", "::mlir::Type", "inferResultType",
                          (ins "::mlir::Builder &":$builder, "::mlir::ValueRange":$operands)>,
    StaticInterfaceMethod<"Gives those that are absent their values.", "void", "addDefaults",
                          (ins "::mlir::Builder &":$builder, "::mlir::NamedAttrList &":$attributes)>,
    InterfaceMethod<"Null if it is absent.", "::mlir::Value", "getOperandField",
                    (ins "unsigned":$index), [{
      ::mlir::ValueRange values = $_op.getODSOperands(index);
      return values.empty() ? nullptr : values.front();
    }]>
  ];
  let verify = "return verifyFields($_op);";
}

// One argument of an op.
class Field<Constraint given, string argument, list<string> fused, list<string> defaulted> {
  defvar base = !if(!isa<Optional>(given), !cast<Constraint>(!cast<Optional>(given).baseType),
                !if(!isa<OptionalAttr>(given), !cast<Constraint>(!cast<OptionalAttr>(given).baseAttr),
                    given));
  defvar isFlag = !eq(given, UnitAttr);
  string key = argument;
  string form = !if(isFlag, "Flag", !cast<Spelled>(base).jsonForm);
  string schema = !if(isFlag, [{ {"type": "boolean"} }], !cast<Spelled>(base).jsonSchema);
  string presence =
      !if(!not(!empty(!filter(name, fused, !eq(name, argument)))), "Fused",
      !if(!or(isFlag, !ne(base, given), !not(!empty(!filter(name, defaulted, !eq(name, argument))))),
          "Optional", "Required"));
}

class Node<Dialect dialect, string mnemonic, list<Trait> traits>
    : Op<dialect, mnemonic, traits # [DeclareOpInterfaceMethods<Graph_NodeOpInterface>]> {
  // The arguments that only passes set, as fusion does. A JSON graph lacks them.
  list<string> fused = [];
  // The attributes that `defaults` adds to `attributes` where a node leaves them out.
  list<string> defaulted = [];
  code defaults = "";
  // Of `builder` and `operands`.
  code resultType = "operands[0].getType()";
  // JSON Schema for what concerns several keys.
  code schemaRules = "{}";

  list<Field> fields = !foreach(i, !range(!size(arguments)),
      Field<!getdagarg<Constraint>(arguments, i), !getdagname(arguments, i), fused, defaulted>);
  let extraClassDefinition = [{
    ::llvm::ArrayRef<Field> $cppClass::getFields() {
      static constexpr std::array<Field, }] # !size(fields) # "> kFields = {" # !interleave(
        !foreach(each, fields, "Field{\"" # each.key # "\", Field::Form::" # each.form #
                                ", Field::Presence::" # each.presence # "}"), ", ") # [{};
      return kFields;
    }
    ::mlir::Type $cppClass::inferResultType([[maybe_unused]] ::mlir::Builder &builder,
                                            [[maybe_unused]] ::mlir::ValueRange operands) {
      return }] # resultType # [{;
    }
    void $cppClass::addDefaults([[maybe_unused]] ::mlir::Builder &builder,
                                [[maybe_unused]] ::mlir::NamedAttrList &attributes) {
      }] # defaults # [{
    }
  }];
}
