// The tiles and fragments of `mma`, which computes D[16][8] += A[16][K] B[8][K]^T for 32 bytes of
// K. Only this file knows which lane holds which element.

#ifndef MPK_RUNTIME_DEVICE_FRAGMENTS_CUH
#define MPK_RUNTIME_DEVICE_FRAGMENTS_CUH

#include "runtime/device/Elements.cuh"

namespace mpk::device {

/// A *quad* is four neighbouring lanes. Quad q holds rows q and q + 8 of A and D, and row q of B.
MPK_DEVICE U32 quadOf(U32 lane) { return lane / 4; }
MPK_DEVICE U32 inQuad(U32 lane) { return lane % 4; }
MPK_DEVICE U32 valueInQuad(U32 value, U32 lane, U32 place) {
  return ptx::valueOfLane(value, quadOf(lane) * 4 + place);
}

/// A row-major matrix in shared memory.
template <typename T>
struct SharedTile {
  char *base;
  /// In bytes.
  U32 pitch;

  MPK_DEVICE char *address(U32 row, U32 column = 0) const {
    return base + U64(row) * pitch + U64(column) * T::kBytes;
  }
  /// The part that starts at an element.
  MPK_DEVICE SharedTile from(U32 row, U32 column) const { return {address(row, column), pitch}; }

  MPK_DEVICE float &operator()(U32 row, U32 column) const {
    static_assert(kSame<T, F32>);
    return *reinterpret_cast<float *>(address(row, column));
  }
  template <U32 Count>
  MPK_DEVICE Vector<T, Count> &vector(U32 row, U32 column) const {
    return *reinterpret_cast<Vector<T, Count> *>(address(row, column));
  }
  /// Rounds to T, and returns the value as it was stored.
  MPK_DEVICE float store(U32 row, U32 column, float value) const {
    U32 bits = encode<T>(value);
    if constexpr (T::kBytes == 2)
      *reinterpret_cast<unsigned short *>(address(row, column)) = static_cast<unsigned short>(bits);
    else
      *reinterpret_cast<U32 *>(address(row, column)) = bits;
    return T::unpack(bits, 0);
  }
};

/// The columns of K that one `mma` takes.
template <typename T>
constexpr U32 kMmaDepth = 32 / T::kBytes;

/// 16 rows by kMmaDepth columns.
template <typename T>
struct FragmentA {
  Words<4> bits;

  static MPK_DEVICE FragmentA load(SharedTile<T> tile, U32 lane) {
    return {ptx::loadFourMatrices(
        ptx::sharedAddress(tile.address(lane % 16, lane / 16 * (kMmaDepth<T> / 2))))};
  }

  /// From a tile whose rows run along K.
  static MPK_DEVICE FragmentA loadTransposed(SharedTile<T> tile, U32 lane) {
    if constexpr (T::kBytes == 2)
      return {ptx::loadFourMatricesTransposed(
          ptx::sharedAddress(tile.address(lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8)))};
    else
      return gather([&](U32 row, U32 word) {
        return ptx::asBits(tile.from(inQuad(lane), quadOf(lane))(word, row));
      });
  }

  /// `wordAt(row, word)` gives one of the eight words of a row, counted from the lane's first. That
  /// is word inQuad() of row quadOf().
  template <typename WordAt>
  static MPK_DEVICE FragmentA gather(WordAt wordAt) {
    return {{{wordAt(0, 0), wordAt(8, 0), wordAt(0, 4), wordAt(8, 4)}}};
  }

  /// One of two fragments, of which the lane has loaded 16 consecutive bytes of each of its rows.
  /// That is not the order of K that `mma` documents. But FragmentB::ofVector has the same order,
  /// so the sum is the same, and row-major weights need no repacking.
  static MPK_DEVICE FragmentA ofVectors(const Words<4> &upper, const Words<4> &lower, U32 which) {
    return {{{upper.word[2 * which], lower.word[2 * which], upper.word[2 * which + 1],
              lower.word[2 * which + 1]}}};
  }

  /// Of 16 bits, from two Accumulators that lie side by side.
  template <typename Sums>
  static MPK_DEVICE FragmentA ofSums(const Sums &left, const Sums &right) {
    return {{{T::pack(left.value[0], left.value[1]), T::pack(left.value[2], left.value[3]),
              T::pack(right.value[0], right.value[1]), T::pack(right.value[2], right.value[3])}}};
  }
  /// Of float32, from one. Its order of K is that of FragmentB::gatherForSums().
  template <typename Sums>
  static MPK_DEVICE FragmentA ofSums(const Sums &sums) {
    return {{{ptx::asBits(sums.value[0]), ptx::asBits(sums.value[2]), ptx::asBits(sums.value[1]),
              ptx::asBits(sums.value[3])}}};
  }
};

/// 8 rows by kMmaDepth columns.
template <typename T>
struct FragmentB {
  Words<2> bits;

  /// The rows from `first` on. Those past `last` repeat it.
  static MPK_DEVICE FragmentB load(SharedTile<T> tile, U32 first, U32 last, U32 lane) {
    return {ptx::loadTwoMatrices(
        tile.address(smaller(first + lane % 8, last), lane / 8 % 2 * (kMmaDepth<T> / 2)))};
  }

  /// As FragmentA::gather(), for the lane's one row.
  template <typename WordAt>
  static MPK_DEVICE FragmentB gather(WordAt wordAt) {
    return {{{wordAt(0), wordAt(4)}}};
  }

  /// `wordAt(k, row)` gives an element of float32.
  template <typename WordAt>
  static MPK_DEVICE FragmentB gatherForSums(U32 lane, WordAt wordAt) {
    return {{{wordAt(2 * inQuad(lane), quadOf(lane)), wordAt(2 * inQuad(lane) + 1, quadOf(lane))}}};
  }

  static MPK_DEVICE FragmentB ofVector(const Words<4> &row, U32 which) {
    return {{{row.word[2 * which], row.word[2 * which + 1]}}};
  }
};

/// 16 rows by 8 columns of float32 sums. A lane has two rows of two columns.
struct Accumulator {
  float value[4];

  static MPK_DEVICE U32 row(U32 lane, U32 i) { return quadOf(lane) + i / 2 * 8; }
  static MPK_DEVICE U32 column(U32 lane, U32 i) { return inQuad(lane) * 2 + i % 2; }

  /// Calls `visit(row, column, value)` for each of the lane's elements.
  template <typename Visit>
  MPK_DEVICE void forEach(U32 lane, Visit visit) {
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      visit(row(lane, i), column(lane, i), value[i]);
  }

  /// Calls `visit(row, column, upper, lower)` for each of the lane's columns. `lower` lies eight
  /// rows below `row`.
  template <typename Visit>
  MPK_DEVICE void forEachColumn(U32 lane, Visit visit) {
#pragma unroll
    for (U32 i = 0; i < 2; ++i)
      visit(row(lane, i), column(lane, i), value[i], value[i + 2]);
  }

  /// The tile's rows must start at multiples of 8 bytes.
  MPK_DEVICE void store(SharedTile<F32> tile, U32 lane) const {
    SharedTile<F32> own = tile.from(row(lane, 0), column(lane, 0));
#pragma unroll
    for (U32 i = 0; i < 4; i += 2)
      own.vector<2>(row(0, i), 0).bits = {{ptx::asBits(value[i]), ptx::asBits(value[i + 1])}};
  }

  MPK_DEVICE void add(const Accumulator &other) {
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      value[i] += other.value[i];
  }

  /// Adds `other`, with a factor for each of the lane's rows.
  MPK_DEVICE void addScaled(const Accumulator &other, float upper, float lower) {
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      value[i] = ptx::fma(other.value[i], i < 2 ? upper : lower, value[i]);
  }
};

/// Float32 fragments must have been rounded to TF32.
template <typename T>
MPK_DEVICE void mma(Accumulator &sum, const FragmentA<T> &a, const FragmentB<T> &b) {
  T::mma(sum.value, a.bits, b.bits);
}

/// A float32 fragment as two TF32 terms, which keep 22 of its 24 bits.
template <typename Fragment>
struct Tf32Terms {
  Fragment high;
  Fragment low;

  explicit MPK_DEVICE Tf32Terms(const Fragment &fragment) {
    constexpr U32 kCount = sizeof(Fragment) / sizeof(float);
    float values[kCount];
#pragma unroll
    for (U32 i = 0; i < kCount; ++i)
      values[i] = ptx::asFloat(fragment.bits.word[i]);
    high.bits = Vector<F32, kCount>::takeTerm(values).bits;
    low.bits = Vector<F32, kCount>::takeTerm(values).bits;
  }
};

/// As mma(), for fragments as they are stored. `Precise` keeps float32 accuracy.
template <bool Precise, typename T>
MPK_DEVICE void mmaUnrounded(Accumulator &sum, const FragmentA<T> &a, const FragmentB<T> &b) {
  if constexpr (T::kBytes == 2) {
    mma(sum, a, b);
  } else {
    Tf32Terms<FragmentA<T>> left(a);
    Tf32Terms<FragmentB<T>> right(b);
    if constexpr (Precise) {
      mma(sum, left.low, right.high);
      mma(sum, left.high, right.low);
    }
    mma(sum, left.high, right.high);
  }
}

} // namespace mpk::device

#endif
