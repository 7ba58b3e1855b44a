#ifndef MPK_TOOLS_MPKC_SEARCH_H
#define MPK_TOOLS_MPKC_SEARCH_H

#include "runtime/program/Tuning.h"

#include <nlohmann/json.hpp>

namespace mpk::cli {

/// One candidate, and what came of it.
struct Trial {
  Tuning tuning;
  /// A hash of its code and schedule, since different choices can give the same.
  std::string kernel = {};
  /// Empty if it was rejected.
  std::optional<double> stepMicroseconds = {};
  std::string problem = {};
};

nlohmann::json toJson(const Trial &trial);
Trial readTrial(const JsonValue &entry);

/// A local search over allChoices(). Its whole state is its trials, so it resumes from those.
class Search {
public:
  /// A candidate must be faster than the best by `margin`, a fraction, to take its place.
  Search(Tuning start, double margin) : start(std::move(start)), margin(margin) {}

  /// First the start. Then what differs from the best in one choice, then in two, with the least
  /// tried values first. Nothing, once all those have been tried or are `pending`.
  std::optional<Tuning> propose(const std::vector<Tuning> &pending = {}) const;
  /// The first trial must have a time.
  void record(Trial trial);

  const std::vector<Trial> &trials() const { return tried; }
  const Trial &best() const { return tried.at(bestIndex); }

private:
  Tuning start;
  double margin;
  std::vector<Trial> tried;
  size_t bestIndex = 0;
};

} // namespace mpk::cli

#endif
