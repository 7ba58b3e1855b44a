// Each type that an option may have: its kind, and its value as a user's text and as JSON.

#ifndef MPK_RUNTIME_PROGRAM_OPTIONVALUES_H
#define MPK_RUNTIME_PROGRAM_OPTIONVALUES_H

#include "runtime/program/OptionTable.h"
#include "support/Error.h"
#include "support/Numbers.h"

#include <nlohmann/json.hpp>

namespace mpk {

/// `parse` throws BadInput, naming the flag.
template <typename Type>
struct OptionValue;

template <>
struct OptionValue<bool> {
  static constexpr OptionKind kKind = OptionKind::Flag;
  static bool parse(const Option &option, const std::string &text) {
    if (text != "true" && text != "false")
      throw BadInput("{} is '{}'; expected true or false", option.flag(), text);
    return text == "true";
  }
  static bool read(const Option &, const JsonValue &stored) { return stored.boolean(); }
  static nlohmann::json write(bool value) { return value; }
};

template <>
struct OptionValue<int64_t> {
  static constexpr OptionKind kKind = OptionKind::Count;
  static int64_t parse(const Option &option, const std::string &text) {
    int64_t count = parseCount(text).value_or(0);
    if (count < 1)
      throw BadInput("{} is '{}'; expected a whole number from 1", option.flag(), text);
    return count;
  }
  static int64_t read(const Option &, const JsonValue &stored) { return stored.integer(); }
  static nlohmann::json write(int64_t value) { return value; }
};

template <>
struct OptionValue<Matmul> {
  static constexpr OptionKind kKind = OptionKind::Word;
  static Matmul parse(const Option &option, const std::string &text) {
    for (Matmul matmul : {Matmul::F32, Matmul::Tf32})
      if (text == toString(matmul))
        return matmul;
    throw BadInput("{} is '{}'{}; expected f32 or tf32", option.flag(), text,
                   text == "f16" || text == "bf16" ? ", which is not supported yet" : "");
  }
  static Matmul read(const Option &option, const JsonValue &stored) {
    return parse(option, stored.string());
  }
  static nlohmann::json write(Matmul value) { return toString(value); }
};

template <>
struct OptionValue<std::optional<quant::Code>> {
  static constexpr OptionKind kKind = OptionKind::Word;
  static std::optional<quant::Code> parse(const Option &option, const std::string &text) {
    if (std::optional<quant::Code> code = quant::parseCode(text))
      return code;
    throw BadInput("{} is '{}'; expected int8, int4 or fp8", option.flag(), text);
  }
  static std::optional<quant::Code> read(const Option &option, const JsonValue &stored) {
    return parse(option, stored.string());
  }
  static nlohmann::json write(std::optional<quant::Code> value) {
    return value ? nlohmann::json(toString(*value)) : nlohmann::json();
  }
};

template <>
struct OptionValue<Target> {
  static constexpr OptionKind kKind = OptionKind::File;
  static Target parse(const Option &, const std::string &text) { return findTarget(text); }
  static Target read(const Option &, const JsonValue &stored) { return readTarget(stored); }
  static nlohmann::json write(const Target &value) { return toJson(value); }
};

template <>
struct OptionValue<Tuning> {
  static constexpr OptionKind kKind = OptionKind::File;
  static Tuning parse(const Option &, const std::string &text) {
    return readTuningFile(JsonValue::load(text));
  }
  static Tuning read(const Option &, const JsonValue &stored) { return readChoices(stored); }
  static nlohmann::json write(const Tuning &value) { return value.choices(); }
};

} // namespace mpk

#endif
