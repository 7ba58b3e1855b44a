#ifndef MPK_RUNTIME_HOST_MAILROOM_H
#define MPK_RUNTIME_HOST_MAILROOM_H

#include "runtime/host/Request.h"

#include <deque>

namespace mpk {

/// The host's side of steps/Requests.h: mapped memory in which requests go to a running kernel and
/// their tokens come back. It is allocated once, since allocating may wait for the kernel.
class Mailroom {
public:
  /// It has room for requests of so many positions in all, and for a full ring of short ones.
  Mailroom(const Device &device, int64_t positions);

  uint64_t address() const { return words.deviceAddress(0); }
  bool isEmpty() const { return letters.empty(); }
  int64_t freePages() const;

  /// Returns false if there is no room yet.
  bool post(int64_t id, const Request &request);
  void cancel(int64_t id);
  void cancelAll();
  /// Appends what has come since the last call.
  void collect(std::deque<RequestEvent> &events);
  /// Those whose ending has not been collected.
  std::vector<int64_t> requests() const;

  // While no kernel runs.
  void clear() { letters.clear(); }
  void reset(int64_t freePages);

private:
  struct Letter {
    int64_t id;
    size_t size;
    /// The word that its next token will be in.
    size_t nextToken;
    BorrowedMemory borrowed;
  };

  std::optional<size_t> findRoom(size_t size) const;

  size_t capacity;
  MappedWords words;
  /// By the word at which each starts.
  std::map<size_t, Letter> letters;
  uint32_t submitted = 0;
};

} // namespace mpk

#endif
