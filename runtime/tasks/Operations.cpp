#include "runtime/tasks/Operations.h"

#include "runtime/support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

/// So that a row's bytes, and every index that a task forms, fit 32 bits.
constexpr int64_t kLargestDimension = 1 << 28;
constexpr int64_t kLargestOffset = int64_t(1) << 48;

void checkContents(const Buffer &buffer, bool isNetwork) {
  using enum BufferKind;
  auto require = [&](bool holds, std::string_view rule) {
    if (!holds)
      throw BadInput("buffer '{}' {}", buffer.name, rule);
  };
  require(!buffer.dimensions || buffer.isEmpty() ||
              checkedVolume(*buffer.dimensions) == buffer.rows() * buffer.columns(),
          "must have as many elements as its dimensions");
  require(buffer.isPort() == (buffer.kind == Input || (isNetwork && buffer.kind == Output)),
          "must have a port if it is a network's input or output, and only then");
  require(isNetwork || buffer.kind != Input, "is an input, which only a network has");
  require(buffer.dimensions ? isNetwork || buffer.kind == Weight || buffer.kind == Constant
                            : !isNetwork && buffer.kind != Constant,
          "must have dimensions in a network or as a constant, and may as a weight");
  require(std::ssize(buffer.contents) == (buffer.kind == Constant ? buffer.bytes() : 0),
          "must have contents of its size if it is a constant, and only then");
  require(!buffer.isEmpty() || buffer.isPort(),
          "is empty, which only an input or an output can be");
  require(!buffer.derivation || buffer.kind == Weight, "is derived, which only a weight can be");
  require(buffer.shortPositions >= 0 && (buffer.shortPositions == 0 || buffer.kind == Rotary),
          "can have short positions only as a rotary table");
  require(!buffer.packing || (buffer.derivation && buffer.shape.size() == 2 && !buffer.dimensions),
          "is packed, which only a derived matrix can be");
}

/// The loader trusts all this. A formula is checked as it is parsed.
void checkDerivation(const Buffer &buffer) {
  const Derivation &from = *buffer.derivation;
  auto require = [&](bool holds, std::string_view rule) {
    if (!holds)
      throw BadInput("buffer '{}' {}", buffer.name, rule);
  };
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
  auto require = [&](bool holds, std::string_view rule) {
    if (!holds)
      throw BadInput("buffer '{}' {}", buffer.name, rule);
  };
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

void checkBuffer(const Buffer &buffer) {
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

void checkTile(const Operation &operation, const Tile &tile) {
  Tile extent = operation.extent();
  for (int axis : {0, 1}) {
    Range range = tile[axis];
    if (range.begin < 0 || range.size() < 1 || range.end > extent[axis].end)
      throw BadInput("a task has the range {}:{}; expected one within 0:{}", range.begin, range.end,
                     extent[axis].end);
    if (operation.takesOneIndex(axis) && range.size() != 1)
      throw BadInput("a task has the range {}:{}; expected a single index", range.begin, range.end);
  }
}

/// The verifier takes a task to read all its inputs before it writes, but real ones interleave.
void checkResultsStandApart(const Program &program, const Operation &operation, const Tile &tile) {
  std::vector<Access> accesses = operation.accesses(tile);
  for (const Access &written : accesses) {
    const Buffer &result = program.buffers[written.buffer];
    if (!written.writes || result.kind == BufferKind::Cache)
      continue;
    for (const Access &access : accesses) {
      const Buffer &other = program.buffers[access.buffer];
      bool shareArena = result.offset && other.offset &&
                        Range{*result.offset, *result.offset + result.bytes()}.overlaps(
                            {*other.offset, *other.offset + other.bytes()});
      if (&other == &result ? !access.writes : shareArena)
        throw BadInput("it writes '{}' over its operand '{}'; no task works in place", result.name,
                       other.name);
    }
  }
}

} // namespace

Operations::Operations(const Program &program) {
  program.options.check();
  for (const Buffer &buffer : program.buffers) {
    checkBuffer(buffer);
    checkContents(buffer, program.isNetwork);
    if (buffer.share)
      checkShare(buffer, program.options.gpus);
    if (buffer.derivation)
      checkDerivation(buffer.whole());
  }
  if (program.options.gpus == 1 &&
      (!program.systemEvents.empty() || program.bytesOfKind(BufferKind::Inbox) != 0))
    throw BadInput("it has inboxes or events of system scope, which need tensor_parallel");
  if (program.options.gpus != 1 && program.bytesOfKind(BufferKind::Inbox) == 0)
    throw BadInput("it is for {} GPUs, which exchange nothing", program.options.gpus);
  if (program.ports().size() > device::kMaxPorts)
    throw BadInput("it has {} inputs and outputs; the limit is {}", program.ports().size(),
                   device::kMaxPorts);

  std::set<int64_t> thresholds = {0};
  uint32_t blamed = 0;
  try {
    for (; blamed < program.operators.size(); ++blamed) {
      operations.push_back(Operation::create(program, program.operators[blamed]));
      const Operation &operation = *operations.back();
      if (operation.ring() && sharedRing && operation.ring() != sharedRing)
        throw BadInput("its ring differs from an earlier operator's, and a kernel has one");
      if (operation.ring())
        sharedRing = operation.ring();
      checkResultsStandApart(program, operation, {{{0, 1}, {0, 1}}});
    }
    int64_t limit =
        taskSharedLimit(program.options.target) - (sharedRing ? sharedRing->sharedBytes() : 0);
    for (blamed = 0; blamed < operations.size(); ++blamed)
      if (operations[blamed]->sharedBytes() > limit)
        throw BadInput("it needs {} bytes of shared memory, and {} has {} for a task{}",
                       operations[blamed]->sharedBytes(), program.options.target.name,
                       std::max<int64_t>(limit, 0), sharedRing ? " beside the ring" : "");
    for (const Task &task : program.tasks) {
      blamed = task.source;
      checkTile(*operations[task.source], task.tile);
      thresholds.insert(activeFrom(task));
    }
  } catch (const BadInput &error) {
    throw BadOperator(program, blamed, error.what());
  }
  forms.assign(thresholds.begin(), thresholds.end());
}

int64_t Operations::sharedBytes() const {
  int64_t most = device::kStepSharedBytes;
  for (const auto &operation : operations)
    most = std::max(most, operation->sharedBytes());
  return most + (sharedRing ? sharedRing->sharedBytes() : 0);
}

std::optional<std::string> findGap(const Program &program, const Operations &operations) {
  std::vector<std::vector<Tile>> tiles(program.operators.size());
  for (const Task &task : program.tasks)
    tiles[task.source].push_back(task.tile);
  for (uint32_t index = 0; index < tiles.size(); ++index) {
    Tile extent = operations[index].extent();
    std::ranges::sort(tiles[index], {}, [](const Tile &tile) { return tile[1].begin; });
    // A gap starts at 0 or where some tile ends.
    std::set<int64_t> starts = {0};
    for (const Tile &tile : tiles[index])
      starts.insert(tile[0].end % extent[0].end);
    for (int64_t first : starts) {
      int64_t covered = 0;
      for (const Tile &tile : tiles[index])
        if (tile[0].overlaps({first, first + 1}) && tile[1].begin <= covered)
          covered = std::max(covered, tile[1].end);
      if (covered < extent[1].end)
        return fmt::format("no task of '{}' computes [{}, {}]", program.operators[index].name,
                           first, covered);
    }
  }
  return std::nullopt;
}

void requireWorkers(const Program &program) {
  for (const Task &task : program.tasks)
    if (!task.worker)
      throw BadOperator(program, task.source, "a task has no worker; mpk-place gives it one");
}

int64_t taskSharedLimit(const Target &target) {
  return target.sharedBytes - roundUp(sizeof(device::WorkerState), 128);
}

} // namespace mpk
