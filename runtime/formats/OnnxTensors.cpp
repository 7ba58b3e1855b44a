// Field numbers are those of onnx.proto.

#include "runtime/formats/OnnxTensors.h"

#include "runtime/formats/Onnx.h"
#include "runtime/formats/Scalar.h"
#include "support/Error.h"
#include "support/FileLedger.h"
#include "support/Json.h"

#include <charconv>
#include <cstring>
#include <fmt/format.h>

namespace fs = std::filesystem;

namespace mpk::onnx {
namespace {

constexpr size_t kMaxRank = 64;

std::pair<std::string, std::string> readEntry(Fields fields) {
  std::pair<std::string, std::string> entry;
  while (uint32_t field = fields.next())
    if (field == 1 || field == 2)
      (field == 1 ? entry.first : entry.second) = fields.name();
  return entry;
}

} // namespace

std::pair<std::string, StoredTensor> TensorReader::read(Fields fields) {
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
      name = fields.name();
    } else if (field == 13) {
      external.insert(readEntry(fields.message()));
    } else if (field == 14) {
      isExternal = fields.integer() == 1;
    }
  if (tensor.shape.size() > kMaxRank)
    throw BadInput("{}: the tensor {} has rank {}; the limit is {}", path.string(), quoteJson(name),
                   tensor.shape.size(), kMaxRank);
  if (isExternal && dataFiles) {
    dataFiles->insert(external["location"]);
    return {name, tensor};
  }
  if (!tensor.type) {
    // Its data is never opened, and is the model's all the same.
    if (isExternal)
      noteInput(path.parent_path() / external["location"]);
    return {name, tensor};
  }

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

/// The integers of a 16-bit real are its bits.
std::string_view TensorReader::keep(ElementType type, const std::vector<int64_t> &integers,
                                    const std::vector<double> &reals) {
  auto bytes = std::make_shared<std::string>((integers.size() + reals.size()) * bytesOf(type), 0);
  int64_t index = 0;
  for (int64_t value : integers)
    std::memcpy(&(*bytes)[index++ * bytesOf(type)], &value, bytesOf(type));
  for (double value : reals)
    storeScalar(type, bytes->data(), index++,
                convert(Scalar::ofReal(value), ElementType::F64, type));
  storage.push_back(bytes);
  return *bytes;
}

void TensorReader::findExternal(const std::string &name, StoredTensor &tensor, Entries &entries,
                                int64_t needed) {
  const std::string &location = entries["location"];
  std::string subject = fmt::format("{}: the data of {}", path.string(), quoteJson(name));
  if (!staysInFolder(location))
    throw BadInput(
        "{} is in {}, outside the model's folder; expected a relative name without \"..\"", subject,
        quoteJson(location));
  auto count = [&](const char *key, int64_t otherwise) {
    const std::string &text = entries[key];
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), otherwise);
    if (!text.empty() &&
        (error != std::errc() || end != text.data() + text.size() || otherwise < 0))
      throw BadInput("{} has the {} {}; expected a number of bytes", subject, key, quoteJson(text));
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
    storage.push_back(file = std::make_shared<MappedFile>(tensor.file));
  }
  if (offset > std::ssize(file->bytes()) || length > std::ssize(file->bytes()) - offset)
    throw BadInput("{} takes {} bytes from {} of {}, which has only {}; download it again", subject,
                   length, offset, tensor.file.string(), file->bytes().size());
  tensor.bytes = file->bytes().substr(offset, length);
}

} // namespace mpk::onnx
