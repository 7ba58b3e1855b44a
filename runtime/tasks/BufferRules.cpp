#include "runtime/tasks/BufferRules.h"

#include "runtime/device/Abi.h"
#include "support/Error.h"

namespace mpk {
namespace {

/// So that a row's bytes, and every index that a task forms, fit 32 bits.
constexpr int64_t kLargestDimension = 1 << 28;
constexpr int64_t kLargestOffset = int64_t(1) << 48;

/// Refuses a buffer by name, with the rule that it breaks.
struct Require {
  const Buffer &buffer;

  void operator()(bool holds, std::string_view rule) const {
    if (!holds)
      throw BadInput("buffer '{}' {}", buffer.name, rule);
  }
};

void checkContents(const Buffer &buffer, bool isNetwork) {
  using enum BufferKind;
  Require require{buffer};
  require(!buffer.dimensions || buffer.isEmpty() ||
              checkedVolume(*buffer.dimensions) == buffer.rows() * buffer.columns(),
          "must have as many elements as its dimensions");
  bool mayBePort = buffer.kind == Input || buffer.kind == Output;
  require(mayBePort || !buffer.isPort(), "has a port, which only an input or an output can");
  require(!mayBePort || !isNetwork || buffer.isPort(),
          "must have a port, as a network's input or output");
  require(isNetwork || buffer.kind != Input, "is an input, which only a network has");
  require(buffer.dimensions ? isNetwork || buffer.kind == Weight || buffer.kind == Constant
                            : buffer.kind == Weight || (!isNetwork && buffer.kind != Constant),
          "must have dimensions in a network or as a constant, and need not as a weight");
  require(std::ssize(buffer.contents) == (buffer.kind == Constant ? buffer.bytes() : 0),
          "must have contents of its size if it is a constant, and only then");
  require(!buffer.isEmpty() || buffer.isPort(),
          "is empty, which only an input or an output can be");
  require(!buffer.derivation || buffer.kind == Weight, "is derived, which only a weight can be");
  require(buffer.rotary.shortPositions >= 0 &&
              (buffer.rotary.shortPositions == 0 || buffer.kind == Rotary),
          "can have short positions only as a rotary table");
  require(buffer.cacheGroup == 0 || buffer.kind == Cache, "has a group, which only a cache can");
  if (buffer.cacheGroup < 0 || buffer.cacheGroup >= device::kMaxCacheGroups)
    throw BadInput("buffer '{}' is in group {}; expected 0 to {}", buffer.name, buffer.cacheGroup,
                   device::kMaxCacheGroups - 1);
  require(!buffer.packing || (buffer.derivation && buffer.shape.size() == 2 && !buffer.dimensions),
          "is packed, which only a derived matrix can be");
}

/// The loader trusts all this. A formula is checked as it is parsed.
void checkDerivation(const Buffer &buffer) {
  const Derivation &from = *buffer.derivation;
  Require require{buffer};
  require(!from.format || from.formula.empty(), "has both a formula and a stored format");
  if (!from.formula.empty())
    return;
  size_t each = from.sourcesPerMatrix();
  auto matrices = static_cast<int64_t>(from.sources.size() / each);
  require(matrices > 0 && from.sources.size() % each == 0 && buffer.rows() % matrices == 0 &&
              !buffer.dimensions,
          "must be made of whole matrices of one size");
  int64_t rows = buffer.rows() / matrices;
  if (!from.format) {
    for (const Derivation::Source &source : from.sources)
      require(source.type == buffer.type && isTunedType(source.type) && !source.shape.empty() &&
                  source.shape.back() == buffer.columns() &&
                  checkedVolume(source.shape) == rows * buffer.columns(),
              "must have the type and the rows of its sources");
    return;
  }
  std::vector<quant::StoredFormat::Tensor> tensors;
  tensors.reserve(from.sources.size());
  for (const Derivation::Source &source : from.sources)
    tensors.push_back({source.type, source.shape});
  for (size_t first = 0; first < tensors.size(); first += each)
    from.format->checkTensors(std::span(tensors).subspan(first, each));
  require(buffer.columns() == from.format->depth, "must be as wide as its stored matrix");
  require(buffer.packing ? buffer.packing == quant::Packing::of(*from.format)
                         : from.format->isReordered && buffer.type == ElementType::I32 &&
                               buffer.shape.size() == 1,
          "must be its stored matrix, packed as that is, or its columns' order");
  require(!from.format->isReordered || matrices == 1,
          "stacks matrices whose columns are reordered (desc_act), and experts cannot be");
  auto isCount = [](int64_t count) { return count > 0 && count <= kLargestDimension; };
  require(from.selection.empty() ||
              (from.selection.size() == 3 && isCount(from.selection[0] + 1) &&
               isCount(from.selection[1]) && isCount(from.selection[2] - from.selection[1] + 1)),
          "must select its rows as [first, run, every]");
  require(from.storedRow(rows - 1) < from.format->rows, "has rows that its stored matrix lacks");
}

void checkShare(const Buffer &buffer, int64_t gpus) {
  const Share &share = *buffer.share;
  Require require{buffer};
  require(buffer.kind == BufferKind::Weight && !buffer.dimensions &&
              buffer.type != ElementType::I32,
          "has a share, which only a vector or a matrix of weights can");
  require(share.axis >= 0 && share.axis < std::ssize(buffer.shape) && share.blocks >= 1 &&
              buffer.shape[share.axis] % share.blocks == 0 && share.whole >= 1 &&
              share.whole <= kLargestDimension / share.blocks &&
              (share.blocks == 1 || !buffer.hasShareOfColumns()),
          "must be a share of its columns, or of whole blocks of its rows");
  require(std::ssize(share.bounds) == 2 * gpus, "must have a range for each GPU");
  for (int64_t gpu = 0; gpu < gpus; ++gpu)
    require(share.of(gpu).begin >= 0 && share.of(gpu).begin <= share.of(gpu).end &&
                share.of(gpu).end <= share.whole &&
                share.of(gpu).size() <= buffer.shape[share.axis] / share.blocks,
            "has a range outside its whole, or too long for itself");
  if (!buffer.packing)
    return;
  quant::Packing whole = *buffer.whole().packing;
  const std::optional<quant::StoredFormat> &format = buffer.derivation->format;
  require(buffer.hasShareOfColumns()
              ? buffer.packing == share.narrowed(whole) && !(format && format->isReordered)
              : buffer.packing == whole,
          "must be packed as its whole is, and start at the edges of scales");
}

void checkExtents(const Buffer &buffer) {
  if (buffer.shape.empty() || buffer.shape.size() > 2)
    throw BadInput("buffer '{}' must have 1 or 2 dimensions", buffer.name);
  for (int64_t extent : buffer.shape)
    if (extent < 1 || extent > kLargestDimension)
      throw BadInput("buffer '{}' has a dimension of {}; expected 1 to {}", buffer.name, extent,
                     kLargestDimension);
  if (buffer.offset && (*buffer.offset % 16 != 0 || *buffer.offset > kLargestOffset))
    throw BadInput("buffer '{}' is at {}; expected a multiple of 16, up to {}", buffer.name,
                   *buffer.offset, kLargestOffset);
}

/// A caller gives a block table for each group, so none may be empty.
void checkCacheGroups(const Program &program) {
  std::map<int64_t, const Buffer *> firstOfGroup;
  for (const Buffer &buffer : program.buffers)
    if (buffer.kind == BufferKind::Cache)
      firstOfGroup.try_emplace(buffer.cacheGroup, &buffer);
  for (auto [group, cache] : firstOfGroup)
    if (group != 0 && !firstOfGroup.contains(group - 1))
      throw BadInput("buffer '{}' is in group {}, but no cache is in group {}", cache->name, group,
                     group - 1);
}

void checkPorts(const Program &program) {
  std::vector<uint32_t> ports = program.ports();
  if (size_t most = program.isNetwork ? device::kMaxPorts : device::kMaxNamedOutputs;
      ports.size() > most)
    throw BadInput("it has {} {}; the limit is {}", ports.size(),
                   program.isNetwork ? "inputs and outputs" : "named outputs", most);
  if (program.isNetwork)
    return;
  std::set<std::string_view> taken = {"logits", "token", "tokens"};
  for (uint32_t port : ports) {
    const Buffer &buffer = program.buffers[port];
    Require require{buffer};
    require(taken.insert(buffer.port).second, "must have a port of its own");
    require(buffer.type == ElementType::F32, "must hold f32, as a named output");
  }
}

} // namespace

void checkBuffers(const Program &program) {
  for (const Buffer &buffer : program.buffers) {
    checkExtents(buffer);
    checkContents(buffer, program.isNetwork);
    if (buffer.share)
      checkShare(buffer, program.options.gpus);
    if (buffer.derivation)
      checkDerivation(buffer.whole());
  }
  checkCacheGroups(program);
  checkPorts(program);
}

} // namespace mpk
