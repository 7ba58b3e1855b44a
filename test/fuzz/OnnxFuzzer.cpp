#include "test/fuzz/Compiling.h"
#include "test/fuzz/Fuzzer.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace mpk::fuzz {
namespace {

void read(std::string_view bytes) {
  writeAndTile(Compilation::fromOnnx(bytes, "/nowhere/model.onnx", {.context = 8}));
}

/// The fields of onnx.proto that hold messages, as "Message.number", and the type of each.
const std::map<std::string, std::string> kMessages = {
    {"Model.7", "Graph"},     {"Model.8", "Opset"},      {"Model.25", "Function"},
    {"Graph.1", "Node"},      {"Graph.5", "Tensor"},     {"Graph.11", "Port"},
    {"Graph.12", "Port"},     {"Node.5", "Attribute"},   {"Attribute.5", "Tensor"},
    {"Attribute.6", "Graph"}, {"Tensor.13", "Entry"},    {"Port.2", "Type"},
    {"Type.1", "TensorType"}, {"TensorType.2", "Shape"}, {"Shape.1", "Dimension"},
    {"Function.7", "Node"},   {"Function.9", "Opset"},   {"Function.11", "Attribute"}};

/// An object with a list of values for each field.
Tree decodeMessage(protozero::pbf_reader reader, const std::string &type, int depth) {
  using enum protozero::pbf_wire_type;
  constexpr int kDeepest = 200;
  Tree message = Tree::object();
  while (depth < kDeepest && reader.next()) {
    std::string key = type + "." + std::to_string(reader.tag());
    Tree &values = message[key];
    if (reader.wire_type() == varint)
      values.push_back(reader.get_int64());
    else if (reader.wire_type() != length_delimited)
      values.push_back(reader.wire_type() == fixed32 ? reader.get_float() : reader.get_double());
    else if (kMessages.contains(key))
      values.push_back(decodeMessage(reader.get_message(), kMessages.at(key), depth + 1));
    else if (std::string bytes = reader.get_bytes(); key == "Tensor.9")
      values.push_back(Tree::binary({bytes.begin(), bytes.end()}));
    else
      values.push_back(bytes);
  }
  return message;
}

std::string encodeMessage(const Tree &message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto &[key, values] : message.get_ref<const Tree::object_t &>()) {
    auto field = static_cast<uint32_t>(std::stoi(key.substr(key.find('.') + 1)));
    for (const Tree &value : values)
      if (value.is_number_integer())
        writer.add_int64(field, value);
      else if (value.is_number())
        writer.add_float(field, value);
      else if (value.is_binary())
        writer.add_bytes(field, std::string(value.get_binary().begin(), value.get_binary().end()));
      else
        writer.add_bytes(field,
                         value.is_object() ? encodeMessage(value) : value.get<std::string>());
  }
  return bytes;
}

constexpr Codec kProtobuf = {
    [](std::string_view bytes) { return decodeMessage({bytes.data(), bytes.size()}, "Model", 0); },
    encodeMessage};

} // namespace

const Target kTarget = {read, &kProtobuf};

} // namespace mpk::fuzz
