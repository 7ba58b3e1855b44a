#ifndef MPK_RUNTIME_VGPU_MACHINE_BULKCOPY_H
#define MPK_RUNTIME_VGPU_MACHINE_BULKCOPY_H

#include "runtime/vgpu/machine/TensorMap.h"
#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {

/// One thread at one instruction.
struct Issuer {
  Warp *warp;
  const Op *op;
  int lane;

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) const {
    warp->fault(op, Mask(1) << lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                fmt::format(format, std::forward<Args>(args)...));
  }
};

/// A `cp.async.bulk` that has not landed. It is as unkind as PTX allows: it spoils its destination
/// when it is issued, and reads and writes only when a thread waits for that.
class BulkCopy {
public:
  /// `to` and `from` are the very bytes, of one size.
  BulkCopy(const Issuer &issuer, const Storage &to, const Storage &from);
  /// A tensor copy into shared memory. `allocation` holds all of the box's pieces.
  BulkCopy(const Issuer &issuer, const Storage &to, const Storage &allocation,
           const TensorBox &box);

  bool hasReadSource() const { return contents.has_value(); }
  void readSource();
  void land();

  Issuer issuer;
  U32 bytes;
  /// The checker's.
  U32 ticket = 0;

private:
  void landBox();

  Storage to;
  Storage from;
  std::optional<std::vector<std::byte>> contents;
  std::unique_ptr<TensorBox> box;
};

/// A block's copies to global memory, which each thread commits and awaits in groups.
class BulkGroups {
public:
  void add(BulkCopy copy);
  void commit(const Issuer &by);
  /// Waits for all of the thread's groups but the `spared` newest.
  void await(const Issuer &by, U32 spared, bool onlyForReads);
  /// For when the block ends. Throws Fault if a copy still needs its shared memory.
  void finish();

private:
  struct Member {
    BulkCopy copy;
    U64 laterCommits = 0;

    bool isOf(const Issuer &thread) const {
      return copy.issuer.warp == thread.warp && copy.issuer.lane == thread.lane;
    }
  };

  std::vector<Member> members;
};

} // namespace mpk::vgpu

#endif
