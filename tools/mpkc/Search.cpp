#include "tools/mpkc/Search.h"

#include <algorithm>
#include <functional>
#include <ranges>

namespace mpk::cli {
namespace {

/// A candidate, and how many trials have had the values that it changes.
struct Neighbour {
  Tuning tuning;
  int64_t familiarity;
};

std::vector<Neighbour> neighboursOf(const std::vector<Neighbour> &origins,
                                    const std::vector<Tuning> &taken) {
  std::vector<Neighbour> found;
  for (const Choice &choice : allChoices() | std::views::filter(std::not_fn(&Choice::isForPrompts)))
    for (int64_t value : choice.values) {
      int64_t uses = std::ranges::count_if(
          taken, [&](const Tuning &tuning) { return tuning.find(choice.name) == value; });
      for (const Neighbour &origin : origins) {
        found.push_back({origin.tuning, origin.familiarity + uses});
        found.back().tuning.set(choice.name, value);
      }
    }
  return found;
}

} // namespace

nlohmann::json toJson(const Trial &trial) {
  nlohmann::json entry = {{"choices", trial.tuning.choices()}, {"kernel", trial.kernel}};
  if (trial.stepMicroseconds)
    entry["step_us"] = *trial.stepMicroseconds;
  else
    entry["rejected"] = trial.problem;
  return entry;
}

Trial readTrial(const JsonValue &entry) {
  Trial trial{readChoices(entry.at("choices")), entry.at("kernel").string()};
  if (std::optional<JsonValue> problem = entry.find("rejected"))
    trial.problem = problem->string();
  else
    trial.stepMicroseconds = entry.at("step_us").number();
  return trial;
}

std::optional<Tuning> Search::propose(const std::vector<Tuning> &pending) const {
  if (tried.empty())
    return pending.empty() ? std::optional(start) : std::nullopt;
  std::vector<Tuning> taken = pending;
  for (const Trial &trial : tried)
    taken.push_back(trial.tuning);
  std::vector<Neighbour> candidates = {{best().tuning, 0}};
  for (int changes = 1; changes <= 2; ++changes) {
    candidates = neighboursOf(candidates, taken);
    const Neighbour *chosen = nullptr;
    for (const Neighbour &candidate : candidates)
      if ((!chosen || candidate.familiarity < chosen->familiarity) &&
          std::ranges::count(taken, candidate.tuning) == 0)
        chosen = &candidate;
    if (chosen)
      return chosen->tuning;
  }
  return std::nullopt;
}

void Search::record(Trial trial) {
  if (!tried.empty() && trial.stepMicroseconds &&
      *trial.stepMicroseconds < *best().stepMicroseconds * (1 - margin))
    bestIndex = tried.size();
  tried.push_back(std::move(trial));
}

} // namespace mpk::cli
