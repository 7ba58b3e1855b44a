#ifndef MPK_RUNTIME_VERIFY_WRITERMAP_H
#define MPK_RUNTIME_VERIFY_WRITERMAP_H

#include "runtime/verify/Zone.h"

#include <span>

namespace mpk::verify {

struct AddressRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// The write most recently recorded at each address of a zone.
///
/// Addresses are grouped into cells, the ranges between the edges of the zone's footprints. A
/// footprint's writers are remembered until a write lands within its span, so that of the many
/// tasks that read a whole buffer, only the first visits its cells.
class WriterMap {
public:
  struct Writer {
    /// Null stands for the addresses that nothing has written.
    const Access *access;
    /// The first cell of the footprint that it wrote.
    uint32_t cell;
  };

  explicit WriterMap(const Zone &zone);

  void clear();
  void record(const Access &write);
  /// The distinct writers of a footprint. Valid until the next call.
  std::span<const Writer> writersOf(uint32_t footprint);
  /// The first contiguous part of a footprint that one of its writers wrote.
  AddressRange overlap(uint32_t footprint, const Writer &writer) const;

private:
  struct CellRun {
    uint32_t begin;
    uint32_t end;
  };

  struct Cover {
    /// One for each piece.
    std::vector<CellRun> runs;
    size_t cells = 0;
    /// Empty, or what writersOf found when `writes` had `writesSeen` entries.
    std::vector<Writer> writers;
    size_t writesSeen = 0;
  };

  struct Write {
    const Access *access;
    CellRun span;
    uint32_t lastSearch;
  };

  bool isCurrent(const Cover &cover) const;
  void search(Cover &cover);
  void forgetWriters();

  std::vector<int64_t> edges;
  std::vector<Cover> covers;
  /// In the order recorded, after one entry for "unwritten".
  std::vector<Write> writes;
  /// By cell, an index into `writes`.
  std::vector<uint32_t> lastWrite;
  uint32_t searches = 0;
  size_t rememberedWriters = 0;
};

} // namespace mpk::verify

#endif
