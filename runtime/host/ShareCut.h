#ifndef MPK_RUNTIME_HOST_SHARECUT_H
#define MPK_RUNTIME_HOST_SHARECUT_H

#include "runtime/program/Program.h"

namespace mpk {

/// What one GPU keeps of a whole weight, and where that goes in its buffer.
class ShareCut {
public:
  ShareCut(const Buffer &weight, int64_t gpu)
      : columns{0, weight.columns()}, rows{0, weight.rows()}, wholeBlock(weight.rows()),
        ownBlock(weight.rows()) {
    if (weight.hasShareOfColumns()) {
      columns = weight.share->of(gpu);
    } else if (weight.share) {
      rows = weight.share->of(gpu);
      wholeBlock = weight.share->whole;
      ownBlock = weight.rows() / weight.share->blocks;
    }
  }

  bool keeps(int64_t wholeRow) const {
    return rows.begin <= wholeRow % wholeBlock && wholeRow % wholeBlock < rows.end;
  }
  bool leavesRowsEmpty() const { return rows.size() < ownBlock; }
  /// The buffer's rows from that of the kept row with this number to the end of its run.
  Range runFrom(int64_t kept) const {
    int64_t first = kept / rows.size() * ownBlock;
    return {first + kept % rows.size(), first + rows.size()};
  }

  /// Of each row that it keeps.
  Range columns;

private:
  /// In each block.
  Range rows;
  int64_t wholeBlock;
  int64_t ownBlock;
};

} // namespace mpk

#endif
