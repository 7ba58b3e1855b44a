#ifndef MPK_RUNTIME_VGPU_CHECK_SHADOW_H
#define MPK_RUNTIME_VGPU_CHECK_SHADOW_H

#include "runtime/vgpu/check/BlockOrder.h"

namespace mpk::vgpu {

/// As large as all but the widest accesses.
constexpr U32 kGranuleBytes = 16;
/// One bit for each byte of a granule.
using ByteMask = U16;

/// An earlier access to some bytes of one granule.
struct Record {
  /// A copy that has not landed has this time plus its ticket, and is ordered before nothing.
  static constexpr U32 kInFlight = 0xf0000000;

  Moment moment;
  U32 op;
  U32 label;
  ByteMask bytes;
  Scope scope : 2;
  U8 gpu : 4;
  U8 elementBytes : 5;
  bool isBulk : 1;
  /// Of a strong read: it saw the granule's latest strong write.
  bool sawLatest : 1;
};

/// What the release sequence that ends in a write has published.
struct Publication {
  Knowledge toAll;
  std::map<U32, Knowledge> toGpu;
  std::map<U32, LocalKnowledge> toBlock;
  /// The part that the last writer released itself.
  ScopedKnowledge byLastWriter;
};

struct WriteRecord : Record {
  std::shared_ptr<Publication> publication;
};

/// The accesses that a later one could race with, oldest first.
struct Granule {
  std::vector<WriteRecord> writes;
  std::vector<Record> reads;
};

/// The history of one allocation, or of one block's shared memory, during one launch. It takes
/// memory only where there is some.
class Shadow {
public:
  static constexpr U64 kPageGranules = 256;

  struct Page {
    /// Weights are read so in bulk, and cost only these bits.
    std::array<ByteMask, kPageGranules> readNonCoherently = {};
    Record nonCoherentExample = {};
    std::unique_ptr<std::array<Granule, kPageGranules>> granules;
  };

  static size_t placeInPage(U64 offset) { return offset / kGranuleBytes % kPageGranules; }

  Page &page(U64 offset) {
    U64 index = offset / (kGranuleBytes * kPageGranules);
    if (index >= pages.size())
      pages.resize(index + 1);
    if (!pages[index])
      pages[index] = std::make_unique<Page>();
    return *pages[index];
  }

  static Granule &granule(Page &page, U64 offset) {
    if (!page.granules)
      page.granules = std::make_unique<std::array<Granule, kPageGranules>>();
    return (*page.granules)[placeInPage(offset)];
  }

private:
  std::vector<std::unique_ptr<Page>> pages;
};

/// Calls `visit(offset, mask)` for each granule that a range of bytes touches.
template <typename Visit>
void forEachGranule(U64 offset, U64 bytes, Visit visit) {
  for (U64 end = offset + bytes; offset < end;) {
    U64 first = offset % kGranuleBytes;
    U64 count = std::min(end - offset, kGranuleBytes - first);
    visit(offset, ByteMask(((U32(1) << count) - 1) << first));
    offset += count;
  }
}

} // namespace mpk::vgpu

#endif
