#ifndef MPK_RUNTIME_VERIFY_PRECEDENCE_H
#define MPK_RUNTIME_VERIFY_PRECEDENCE_H

#include "runtime/verify/Replay.h"

namespace mpk::verify {

/// Which tasks precede which, in a schedule without deadlock.
///
/// The tasks are covered by chains, in which each precedes the next: the workers' queues, and
/// further ones for unplaced tasks. One replay per chain releases its tasks one at a time, and
/// stamps every task with the number released when it became ready. To bound memory, only a batch
/// of chains has stamps at once; a question is answered by asking it in every batch.
class Precedence {
public:
  Precedence(const Schedule &schedule, Replay &replay);

  void stampNextBatch();
  bool hasMoreBatches() const { return coveredCount < members.size(); }

  /// True if `first` is in this batch and `second` can start before it has ended.
  bool canOvertake(uint32_t second, uint32_t first) const {
    const Member &member = members[first];
    return member.stamps && member.stamps[second] <= member.place && first != second;
  }

private:
  struct Member {
    /// Its chain's stamps, by task; null outside the chain's batch.
    const uint32_t *stamps = nullptr;
    uint32_t place = 0;
  };

  void stampChain(uint32_t group, uint32_t *stamps);

  Replay &replay;
  /// Per task: its worker, a number past the workers if it is unplaced, or kCovered.
  std::vector<uint32_t> groups;
  std::vector<Member> members;
  std::vector<std::vector<uint32_t>> stampsByChain;
  size_t coveredCount = 0;
  size_t firstUncovered = 0;
};

} // namespace mpk::verify

#endif
