#ifndef MPK_TOOLS_MPKC_PROGRESS_H
#define MPK_TOOLS_MPKC_PROGRESS_H

#include <functional>
#include <string>
#include <thread>

namespace mpk::cli {

/// While it lives, a terminal's status line has its label and the time so far. Work that ends
/// quickly shows nothing, and neither does a standard error that is not a terminal. One that is
/// made during another takes the line until it ends.
class Progress {
public:
  /// `howFar` gives words such as "3 of 8 tokens". Another thread calls it.
  explicit Progress(std::string label, std::function<std::string()> howFar = {});
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

private:
  const Progress *outer;
  std::jthread painter;
};

} // namespace mpk::cli

#endif
