#include "ir/graph/Records.h"

#include "support/Error.h"
#include "support/Json.h"

#include <mlir/IR/Builders.h>
#include <nlohmann/json.hpp>

using namespace mlir;

namespace mpk {

JsonValue jsonOf(DictionaryAttr fields, StringRef what) {
  auto object = nlohmann::json::object();
  for (NamedAttribute field : fields) {
    nlohmann::json &value = object[field.getName().str()];
    auto integer = dyn_cast<IntegerAttr>(field.getValue());
    if (auto flag = dyn_cast<BoolAttr>(field.getValue()))
      value = flag.getValue();
    else if (integer && integer.getValue().isSignedIntN(64))
      value = integer.getValue().getSExtValue();
    else if (auto text = dyn_cast<StringAttr>(field.getValue()))
      value = text.str();
    else
      throw BadInput("{}: {}: expected true, false, an integer or a string", what.str(),
                     field.getName().str());
  }
  return JsonValue::parse(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                          what.str());
}

DictionaryAttr fieldsOf(MLIRContext *context, StringRef json) {
  auto object = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object())
    return {};
  Builder builder(context);
  NamedAttrList fields;
  for (const auto &[key, value] : object.items())
    if (key.empty() || !(value.is_boolean() || value.is_number_integer() || value.is_string()))
      return {};
    else if (value.is_boolean())
      fields.append(key, builder.getBoolAttr(value));
    else if (value.is_string())
      fields.append(key, builder.getStringAttr(value.get<std::string>()));
    else
      fields.append(key, builder.getI64IntegerAttr(value));
  return fields.getDictionary(context);
}

LogicalResult verifyByReading(function_ref<InFlightDiagnostic()> emitError,
                              function_ref<void()> read) {
  try {
    read();
    return success();
  } catch (const BadInput &error) {
    return emitError() << error.what();
  }
}

ParseResult parseFields(AsmParser &parser, DictionaryAttr &fields) {
  SMLoc place = parser.getCurrentLocation();
  Attribute given;
  // As an attribute, a string would take the type that follows it.
  if (std::string text; succeeded(parser.parseOptionalString(&text)))
    given = fieldsOf(parser.getContext(), text);
  else if (parser.parseAttribute(given))
    return failure();
  fields = dyn_cast_if_present<DictionaryAttr>(given);
  if (!fields)
    return parser.emitError(place, "expected a dictionary of booleans, integers and strings");
  return success();
}

void printFields(AsmPrinter &printer, DictionaryAttr fields) {
  printer << '{';
  llvm::interleaveComma(fields, printer, [&](NamedAttribute field) {
    printer.printKeywordOrString(field.getName());
    printer << " = ";
    printer.printAttributeWithoutType(field.getValue());
  });
  printer << '}';
}

} // namespace mpk
