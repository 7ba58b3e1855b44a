#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDCONVERSION_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDCONVERSION_CUH

#include "runtime/device/codecs/ScaledRow.cuh"
#include "runtime/device/tasks/TiledCopies.cuh"

namespace mpk::device {

/// Weights that are not yet what the tensor cores take. A thread has eight of every 32 columns of
/// one line, which become two of its pieces. It copies them as they are stored into those pieces,
/// and converts them in place, so they wait neither in registers nor for another thread.
template <typename Work>
class ConvertedWeights {
  using Config = typename Work::Config;
  using Row = typename Config::Row;
  using Term = Vector<typename Work::Operand, 8>;
  static constexpr U32 kOctets = Work::Stage::kLineDepth / 32;

public:
  MPK_DEVICE void start(const TaskContext &context) {
    TileShape shape = Work::control(context).shape;
    U32 line = lineOf(context);
    typename Work::Stage stage{Work::stages(context)};
    char *piece = stage.from(shape.rows()).piece(line, inQuad(context.thread) * (2 / kOctets));
    first = line < shape.weightRows() ? U32(piece - stage.base) : 0;
  }

  /// Whether the shape has this thread's line. It is the same in a whole warp.
  MPK_DEVICE bool hasLine() const { return first != 0; }

  /// For the tile that request() takes next.
  MPK_DEVICE void seek(const TaskContext &context, const ListedTile &tile) {
    U32 line = lineOf(context);
    U32 half = line / tile.halfRows;
    U32 column = Work::columnOf(tile, half) + line - half * tile.halfRows;
    row = context.row(
        Work::operandOf(half),
        Work::weightRowOf(context, tile, half, smaller(column, context.task.team.width - 1)));
    stride = context.task.innerStride[Work::isGate(half)];
  }

  MPK_DEVICE void request(const TaskContext &context, U32 stageOffset, U32 step) const {
    Row::template copyOctets<kOctets, Config::kIsStrided>(
        piecesOf(context, stageOffset), row, stride, Work::weightColumn(step), context.lane());
  }

  /// Once the copies have landed.
  MPK_DEVICE void convert(const TaskContext &context, U32 stageOffset, U32 step) const {
    TwoPieces pieces = piecesOf(context, stageOffset);
    Term terms[kOctets];
#pragma unroll
    for (U32 i = 0; i < kOctets; ++i)
      terms[i] = termOf(Row::template readOctet<kOctets>(pieces, i),
                        step % Work::kTermPairs >= Config::kTerms);
#pragma unroll
    for (U32 i = 0; i < 2; ++i) {
      const U32 *words = &terms[i % kOctets].bits.word[i / kOctets * 4];
      *pieces.piece[i] = {{words[0], words[1], words[2], words[3]}};
    }
  }

private:
  template <typename Octet>
  static MPK_DEVICE Term termOf(const Octet &octet, bool isSecond) {
    if constexpr (kSame<Octet, Term> && kOctets == 2) {
      return octet;
    } else if constexpr (kSame<Octet, Decoded> && kOctets == 2) {
      return {octet.scaledAsBf16()};
    } else {
      float values[8];
#pragma unroll
      for (U32 i = 0; i < 8; ++i)
        values[i] = octet[i];
      Term term = Term::takeTerm(values);
      return Config::kWeightTerms > 1 && isSecond ? Term::takeTerm(values) : term;
    }
  }

  /// The last warps have the first lines, since a small tile leaves them without products. Two
  /// quads that are served together lie four lines apart, and so in different banks.
  static MPK_DEVICE U32 lineOf(const TaskContext &context) {
    U32 quad = quadOf(context.thread ^ (kThreads - kWarpSize));
    return kOctets == 1 ? quad : quad / 8 * 8 + quad % 2 * 4 + quad % 8 / 2;
  }

  MPK_DEVICE TwoPieces piecesOf(const TaskContext &context, U32 stageOffset) const {
    auto at = [&](U32 offset) {
      return reinterpret_cast<Words<4> *>(Work::stages(context) + offset);
    };
    return {{at(stageOffset + first), at((stageOffset + first) ^ (kOctets == 1 ? 16 : 64))}};
  }

  /// The first piece's place in a stage, or zero.
  U32 first = 0;
  U64 row = 0;
  U32 stride = 0;
};

} // namespace mpk::device

#endif
