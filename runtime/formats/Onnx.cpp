// Field numbers are those of onnx.proto.

#include "runtime/formats/Onnx.h"

#include "runtime/formats/OnnxTensors.h"
#include "support/Error.h"

namespace fs = std::filesystem;

namespace mpk::onnx {
namespace {

constexpr int kMaxNesting = 32;

std::string ownDomain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

void readOpset(Fields fields, Opsets &opsets) {
  std::string domain;
  int64_t version = 0;
  while (uint32_t field = fields.next())
    if (field == 1)
      domain = ownDomain(fields.name());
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
    Fields inner = fields.message();
    while (uint32_t part = inner.next())
      if (part == 2)
        dimension = inner.name();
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
    Fields tensor = fields.message();
    while (uint32_t part = tensor.next())
      if (part == 1) {
        int64_t code = tensor.integer();
        port.type = elementTypeOf(code);
        port.typeName = nameOfType(code);
      } else if (part == 2) {
        port.shape = readShape(tensor.message());
      }
  }
}

Port readPort(Fields fields) {
  Port port{"", std::nullopt, "undefined", std::nullopt};
  while (uint32_t field = fields.next())
    if (field == 1)
      port.name = fields.name();
    else if (field == 2)
      readType(fields.message(), port);
  return port;
}

class Reader {
public:
  Reader(const fs::path &path, std::set<std::string> *dataFiles)
      : path(path), tensors(path, dataFiles) {}

  Model read(Fields fields) {
    bool hasGraph = false;
    while (uint32_t field = fields.next())
      if (field == 7) {
        model.graph = readGraph(fields.message());
        hasGraph = true;
      } else if (field == 8) {
        readOpset(fields.message(), model.opsets);
      } else if (field == 25) {
        readFunction(fields.message());
      }
    if (!hasGraph)
      throw BadInput("{}: not an ONNX model, or a truncated one: it has no graph", path.string());
    model.storage = std::move(tensors.storage);
    return std::move(model);
  }

private:
  Graph readGraph(Fields fields) {
    if (++nesting > kMaxNesting)
      throw BadInput("{}: its graphs are nested more than {} deep", path.string(), kMaxNesting);
    Graph graph;
    while (uint32_t field = fields.next())
      if (field == 1)
        graph.nodes.push_back(readNode(fields.message()));
      else if (field == 5)
        graph.initializers.insert(tensors.read(fields.message()));
      else if (field == 11 || field == 12)
        (field == 11 ? graph.inputs : graph.outputs).push_back(readPort(fields.message()));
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
        key[field == 10 ? 0 : field == 1 ? 1 : 2] = fields.name();
      else if (field == 4 || field == 5)
        (field == 4 ? function.body.inputs : function.body.outputs).emplace_back().name =
            fields.name();
      else if (field == 7)
        function.body.nodes.push_back(readNode(fields.message()));
      else if (field == 9)
        readOpset(fields.message(), function.opsets);
      else if (field == 11)
        function.defaults.insert(readAttribute(fields.message()));
    key[0] = ownDomain(key[0]);
    model.functions[key] = std::move(function);
  }

  Node readNode(Fields fields) {
    Node node;
    while (uint32_t field = fields.next())
      switch (field) {
      case 1:
        node.inputs.push_back(fields.name());
        break;
      case 2:
        node.outputs.push_back(fields.name());
        break;
      case 3:
        node.name = fields.name();
        break;
      case 4:
        node.op = fields.name();
        break;
      case 5:
        node.attributes.insert(readAttribute(fields.message()));
        break;
      case 7:
        node.domain = ownDomain(fields.name());
        break;
      case 8:
        node.overload = fields.name();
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
        name = fields.name();
        break;
      case 2:
        value = double(fields.real());
        break;
      case 3:
        value = fields.integer();
        break;
      case 4:
        value = std::string(fields.bytes());
        break;
      case 5:
        value = tensors.read(fields.message()).second;
        break;
      case 6:
        value = std::make_shared<const Graph>(readGraph(fields.message()));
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
        value = Reference{fields.name()};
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

  const fs::path &path;
  Model model;
  TensorReader tensors;
  int nesting = 0;
};

Model parse(std::string_view bytes, const fs::path &path, std::set<std::string> *dataFiles) {
  refuseLfsPointer(bytes, path);
  try {
    Tally tally{path};
    return Reader(path, dataFiles).read(Fields(bytes, tally));
  } catch (const protozero::exception &) {
    throw BadInput(
        "{}: not an ONNX model, or a damaged or truncated one; export or download it again",
        path.string());
  }
}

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
  return parse(bytes, path, nullptr);
}

std::set<std::string> dataFilesOf(std::string_view bytes, const fs::path &path) {
  std::set<std::string> names;
  parse(bytes, path, &names);
  return names;
}

} // namespace mpk::onnx
