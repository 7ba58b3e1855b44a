// Field numbers are those of onnx.proto.

#include "runtime/formats/Onnx.h"

#include "runtime/formats/Scalar.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fmt/format.h>
#include <protozero/pbf_reader.hpp>
#include <utility>

namespace fs = std::filesystem;
using protozero::pbf_wire_type;

namespace mpk::onnx {
namespace {

constexpr int kMaxNesting = 32;

struct DataType {
  std::string_view name;
  std::optional<ElementType> type = std::nullopt;
};

constexpr DataType kDataTypes[] = {{"undefined"},
                                   {"float", ElementType::F32},
                                   {"uint8", ElementType::U8},
                                   {"int8", ElementType::I8},
                                   {"uint16", ElementType::U16},
                                   {"int16", ElementType::I16},
                                   {"int32", ElementType::I32},
                                   {"int64", ElementType::I64},
                                   {"string"},
                                   {"bool", ElementType::Bool},
                                   {"float16", ElementType::F16},
                                   {"double", ElementType::F64},
                                   {"uint32", ElementType::U32},
                                   {"uint64", ElementType::U64},
                                   {"complex64"},
                                   {"complex128"},
                                   {"bfloat16", ElementType::BF16},
                                   {"float8e4m3fn"},
                                   {"float8e4m3fnuz"},
                                   {"float8e5m2"},
                                   {"float8e5m2fnuz"},
                                   {"uint4"},
                                   {"int4"},
                                   {"float4e2m1"},
                                   {"float8e8m0"}};

/// The fields of one message. The library only asserts a field's wire type, so this checks it.
class Fields {
public:
  explicit Fields(std::string_view bytes) : reader(bytes.data(), bytes.size()) {}

  /// The next field's number, or 0 at the end. A field that was not read is skipped.
  uint32_t next() {
    if (std::exchange(isUnread, true))
      reader.skip();
    return reader.next() ? reader.tag() : 0;
  }

  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }
  std::string text() { return std::string(bytes()); }

  std::string_view bytes() {
    protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  void appendIntegers(std::vector<int64_t> &values) {
    if (!isPacked())
      return values.push_back(integer());
    for (int64_t value : take(pbf_wire_type::length_delimited).get_packed_int64())
      values.push_back(value);
  }

  void appendReals(std::vector<double> &values) {
    if (!isPacked())
      return values.push_back(reader.wire_type() == pbf_wire_type::fixed64
                                  ? take(pbf_wire_type::fixed64).get_double()
                                  : real());
    std::string_view packed = bytes();
    for (size_t i = 0; i < packed.size() / sizeof(float); ++i)
      values.push_back(loadScalar(ElementType::F32, packed, i).real());
  }

  bool isPacked() const { return reader.wire_type() == pbf_wire_type::length_delimited; }

private:
  protozero::pbf_reader &take(pbf_wire_type expected) {
    if (reader.wire_type() != expected)
      throw protozero::unknown_pbf_wire_type_exception();
    isUnread = false;
    return reader;
  }

  protozero::pbf_reader reader;
  bool isUnread = false;
};

std::string ownDomain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

void readOpset(Fields fields, Opsets &opsets) {
  std::string domain;
  int64_t version = 0;
  while (uint32_t field = fields.next())
    if (field == 1)
      domain = ownDomain(fields.text());
    else if (field == 2)
      version = fields.integer();
  opsets[domain] = version;
}

std::vector<Dimension> readShape(Fields fields) {
  std::vector<Dimension> shape;
  while (uint32_t field = fields.next()) {
    if (field != 1)
      continue;
    Dimension &dimension = shape.emplace_back("");
    Fields inner(fields.bytes());
    while (uint32_t part = inner.next())
      if (part == 2)
        dimension = inner.text();
      else if (int64_t extent = part == 1 ? inner.integer() : -1; extent >= 0)
        dimension = extent;
  }
  return shape;
}

void readType(Fields fields, Port &port) {
  while (uint32_t field = fields.next()) {
    if (field != 1 && field != 6)
      port.typeName = field == 4   ? "sequence"
                      : field == 5 ? "map"
                      : field == 9 ? "optional"
                                   : "sparse";
    if (field != 1)
      continue;
    Fields tensor(fields.bytes());
    while (uint32_t part = tensor.next())
      if (part == 1) {
        int64_t code = tensor.integer();
        port.type = elementTypeOf(code);
        port.typeName = nameOfType(code);
      } else if (part == 2) {
        port.shape = readShape(Fields(tensor.bytes()));
      }
  }
}

Port readPort(Fields fields) {
  Port port{"", std::nullopt, "undefined", std::nullopt};
  while (uint32_t field = fields.next())
    if (field == 1)
      port.name = fields.text();
    else if (field == 2)
      readType(Fields(fields.bytes()), port);
  return port;
}

class Reader {
public:
  explicit Reader(const fs::path &path) : path(path) {}

  Model read(Fields fields) {
    bool hasGraph = false;
    while (uint32_t field = fields.next())
      if (field == 7) {
        model.graph = readGraph(Fields(fields.bytes()));
        hasGraph = true;
      } else if (field == 8) {
        readOpset(Fields(fields.bytes()), model.opsets);
      } else if (field == 25) {
        readFunction(Fields(fields.bytes()));
      }
    if (!hasGraph)
      throw BadInput("{}: not an ONNX model, or a truncated one: it has no graph", path.string());
    return std::move(model);
  }

private:
  using Entries = std::map<std::string, std::string>;

  Graph readGraph(Fields fields) {
    if (++nesting > kMaxNesting)
      throw BadInput("{}: its graphs are nested more than {} deep", path.string(), kMaxNesting);
    Graph graph;
    while (uint32_t field = fields.next())
      if (field == 1)
        graph.nodes.push_back(readNode(Fields(fields.bytes())));
      else if (field == 5)
        graph.initializers.insert(readTensor(Fields(fields.bytes())));
      else if (field == 11 || field == 12)
        (field == 11 ? graph.inputs : graph.outputs).push_back(readPort(Fields(fields.bytes())));
      else if (field == 15)
        throw BadInput("{}: it has a sparse initializer; save it as a dense one", path.string());
    --nesting;
    return graph;
  }

  void readFunction(Fields fields) {
    std::array<std::string, 3> key;
    Function function;
    while (uint32_t field = fields.next())
      if (field == 10 || field == 1 || field == 13)
        key[field == 10 ? 0 : field == 1 ? 1 : 2] = fields.text();
      else if (field == 4 || field == 5)
        (field == 4 ? function.body.inputs : function.body.outputs).emplace_back().name =
            fields.text();
      else if (field == 7)
        function.body.nodes.push_back(readNode(Fields(fields.bytes())));
      else if (field == 9)
        readOpset(Fields(fields.bytes()), function.opsets);
      else if (field == 11)
        function.defaults.insert(readAttribute(Fields(fields.bytes())));
    key[0] = ownDomain(key[0]);
    model.functions[key] = std::move(function);
  }

  Node readNode(Fields fields) {
    Node node;
    while (uint32_t field = fields.next())
      switch (field) {
      case 1:
        node.inputs.push_back(fields.text());
        break;
      case 2:
        node.outputs.push_back(fields.text());
        break;
      case 3:
        node.name = fields.text();
        break;
      case 4:
        node.op = fields.text();
        break;
      case 5:
        node.attributes.insert(readAttribute(Fields(fields.bytes())));
        break;
      case 7:
        node.domain = ownDomain(fields.text());
        break;
      case 8:
        node.overload = fields.text();
        break;
      default:
        break;
      }
    return node;
  }

  std::pair<std::string, Attribute> readAttribute(Fields fields) {
    std::string name;
    std::optional<Attribute> value;
    std::vector<int64_t> integers;
    std::vector<double> reals;
    int64_t kind = 0;
    while (uint32_t field = fields.next())
      switch (field) {
      case 1:
        name = fields.text();
        break;
      case 2:
        value = double(fields.real());
        break;
      case 3:
        value = fields.integer();
        break;
      case 4:
        value = fields.text();
        break;
      case 5:
        value = readTensor(Fields(fields.bytes())).second;
        break;
      case 6:
        value = std::make_shared<const Graph>(readGraph(Fields(fields.bytes())));
        break;
      case 7:
        fields.appendReals(reals);
        break;
      case 8:
        fields.appendIntegers(integers);
        break;
      case 20:
        kind = fields.integer();
        break;
      case 21:
        value = Reference{fields.text()};
        break;
      default:
        break;
      }
    if (value)
      return {name, std::move(*value)};
    if (kind == 6 || !reals.empty())
      return {name, reals};
    if (kind == 7 || !integers.empty())
      return {name, integers};
    // Some writers leave out a value that is zero.
    return {name, kind == 1   ? Attribute(0.0)
                  : kind == 2 ? Attribute(int64_t(0))
                  : kind == 3 ? Attribute(std::string())
                              : Unreadable()};
  }

  std::pair<std::string, StoredTensor> readTensor(Fields fields) {
    std::string name;
    StoredTensor tensor{"undefined", std::nullopt, {}, {}, path};
    std::vector<int64_t> integers;
    std::vector<double> reals;
    Entries external;
    bool isExternal = false;
    while (uint32_t field = fields.next())
      if (field == 1) {
        fields.appendIntegers(tensor.shape);
      } else if (field == 2) {
        int64_t code = fields.integer();
        tensor.type = elementTypeOf(code);
        tensor.typeName = nameOfType(code);
      } else if (field == 9 || ((field == 4 || field == 10) && fields.isPacked())) {
        tensor.bytes = fields.bytes();
      } else if (field == 4 || field == 10) {
        fields.appendReals(reals);
      } else if (field == 5 || field == 7 || field == 11) {
        fields.appendIntegers(integers);
      } else if (field == 8) {
        name = fields.text();
      } else if (field == 13) {
        external.insert(readEntry(Fields(fields.bytes())));
      } else if (field == 14) {
        isExternal = fields.integer() == 1;
      }
    if (!tensor.type)
      return {name, tensor};

    std::optional<int64_t> needed = checkedVolume(tensor.shape, bytesOf(*tensor.type));
    if (needed && isExternal)
      findExternal(name, tensor, external, *needed);
    else if (tensor.isMapped = integers.empty() && reals.empty(); !tensor.isMapped)
      tensor.bytes = keep(*tensor.type, integers, reals);
    if (needed != std::ssize(tensor.bytes))
      throw BadInput("{}: the tensor {} is {} [{}], and has {} bytes of data", path.string(),
                     quoteJson(name), tensor.typeName, fmt::join(tensor.shape, ", "),
                     tensor.bytes.size());
    return {name, tensor};
  }

  static std::pair<std::string, std::string> readEntry(Fields fields) {
    std::pair<std::string, std::string> entry;
    while (uint32_t field = fields.next())
      if (field == 1 || field == 2)
        (field == 1 ? entry.first : entry.second) = fields.text();
    return entry;
  }

  /// The integers of a 16-bit real are its bits.
  std::string_view keep(ElementType type, const std::vector<int64_t> &integers,
                        const std::vector<double> &reals) {
    auto bytes = std::make_shared<std::string>((integers.size() + reals.size()) * bytesOf(type), 0);
    int64_t index = 0;
    for (int64_t value : integers)
      std::memcpy(&(*bytes)[index++ * bytesOf(type)], &value, bytesOf(type));
    for (double value : reals)
      storeScalar(type, bytes->data(), index++,
                  convert(Scalar::ofReal(value), ElementType::F64, type));
    model.storage.push_back(bytes);
    return *bytes;
  }

  void findExternal(const std::string &name, StoredTensor &tensor, Entries &entries,
                    int64_t needed) {
    const std::string &location = entries["location"];
    std::string subject = fmt::format("{}: the data of {}", path.string(), quoteJson(name));
    if (!staysInFolder(location))
      throw BadInput(
          "{} is in {}, outside the model's folder; expected a relative name without \"..\"",
          subject, quoteJson(location));
    auto count = [&](const char *key, int64_t otherwise) {
      const std::string &text = entries[key];
      auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), otherwise);
      if (!text.empty() &&
          (error != std::errc() || end != text.data() + text.size() || otherwise < 0))
        throw BadInput("{} has the {} {}; expected a number of bytes", subject, key,
                       quoteJson(text));
      return otherwise;
    };
    int64_t offset = count("offset", 0);
    int64_t length = count("length", needed);
    tensor.file = path.parent_path() / location;
    std::shared_ptr<MappedFile> &file = externalFiles[location];
    if (!file) {
      if (std::error_code ignored; !fs::exists(tensor.file, ignored))
        throw BadInput("{} is in {}, which is missing; keep that file beside the model", subject,
                       tensor.file.string());
      model.storage.push_back(file = std::make_shared<MappedFile>(tensor.file));
      refuseLfsPointer(file->bytes(), tensor.file);
    }
    if (offset > std::ssize(file->bytes()) || length > std::ssize(file->bytes()) - offset)
      throw BadInput("{} takes {} bytes from {} of {}, which has only {}; download it again",
                     subject, length, offset, tensor.file.string(), file->bytes().size());
    tensor.bytes = file->bytes().substr(offset, length);
  }

  const fs::path &path;
  Model model;
  std::map<std::string, std::shared_ptr<MappedFile>> externalFiles;
  int nesting = 0;
};

} // namespace

std::map<std::string, StoredTensor> Model::weights() const {
  std::map<std::string, StoredTensor> all = graph.initializers;
  for (const Node &node : graph.nodes)
    if (auto value = node.attributes.find("value");
        node.op == "Constant" && node.outputs.size() == 1 && value != node.attributes.end())
      if (const auto *tensor = std::get_if<StoredTensor>(&value->second))
        all.emplace(node.outputs[0], *tensor);
  return all;
}

bool looksLikeOnnx(const fs::path &path, std::string_view bytes) {
  // Every writer starts with the IR version, and then the producer, the graph or an opset.
  return path.extension() == ".onnx" ||
         (bytes.size() > 2 && bytes[0] == 8 && bytes[1] > 0 && bytes[1] < 32 &&
          std::string_view("\x12\x22\x28\x32\x3a\x42").find(bytes[2]) != std::string_view::npos);
}

Model parseModel(std::string_view bytes, const fs::path &path) {
  refuseLfsPointer(bytes, path);
  try {
    return Reader(path).read(Fields(bytes));
  } catch (const protozero::exception &) {
    throw BadInput(
        "{}: not an ONNX model, or a damaged or truncated one; export or download it again",
        path.string());
  }
}

Model loadModel(const fs::path &path) {
  auto file = std::make_shared<MappedFile>(path);
  Model model = parseModel(file->bytes(), path);
  model.storage.push_back(file);
  return model;
}

std::optional<ElementType> elementTypeOf(int64_t code) {
  return code >= 0 && code < std::ssize(kDataTypes) ? kDataTypes[code].type : std::nullopt;
}

int64_t codeOf(ElementType type) {
  return std::ranges::find(kDataTypes, type, &DataType::type) - kDataTypes;
}

std::string nameOfType(int64_t code) {
  return code >= 0 && code < std::ssize(kDataTypes) ? std::string(kDataTypes[code].name)
                                                    : fmt::format("type {}", code);
}

} // namespace mpk::onnx
