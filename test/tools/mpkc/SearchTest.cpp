#include "tools/mpkc/Search.h"

#include <functional>
#include <gtest/gtest.h>

namespace mpk::cli {
namespace {

using Cost = std::function<std::optional<double>(const Tuning &)>;

bool hasLastValue(const Tuning &tuning, size_t choice) {
  return tuning.find(allChoices()[choice].name) == allChoices()[choice].values.back();
}

Search runToTheEnd(const Cost &cost, double margin = 0) {
  Search search({}, margin);
  while (std::optional<Tuning> candidate = search.propose())
    search.record({*candidate, "", cost(*candidate)});
  return search;
}

TEST(Search, FindsTwoChoicesThatPayOnlyTogether) {
  Search search = runToTheEnd([](const Tuning &tuning) {
    return hasLastValue(tuning, 0) && hasLastValue(tuning, 1)
               ? 50
               : 100 + static_cast<double>(tuning.choices().size());
  });
  EXPECT_EQ(search.best().stepMicroseconds, 50);
  for (const Trial &trial : search.trials())
    EXPECT_EQ(std::ranges::count(search.trials(), trial.tuning, &Trial::tuning), 1);
}

TEST(Search, KeepsTheStartAgainstRejectsAndGainsWithinTheMargin) {
  Search search = runToTheEnd(
      [](const Tuning &tuning) -> std::optional<double> {
        if (hasLastValue(tuning, 0))
          return std::nullopt;
        return tuning.choices().empty() ? 100 : 99.5;
      },
      0.01);
  EXPECT_EQ(search.best().tuning, Tuning());
}

TEST(Search, ProposesNothingThatIsPending) {
  Search search({}, 0);
  EXPECT_EQ(search.propose({Tuning()}), std::nullopt);
  search.record({{}, "", 100});
  Tuning next = search.propose().value();
  EXPECT_NE(search.propose({next}).value(), next);
}

TEST(Search, ResumesFromItsTrials) {
  Search first({}, 0);
  Search resumed({}, 0);
  for (int i = 0; i < 12; ++i) {
    Trial trial{first.propose().value(), "hash", 100 + i % 5 - i};
    if (i == 3)
      trial = {trial.tuning, "", std::nullopt, "it does not fit"};
    resumed.record(readTrial(JsonValue::parse(toJson(trial).dump(), "trial")));
    first.record(trial);
  }
  EXPECT_EQ(resumed.propose(), first.propose());
  EXPECT_EQ(resumed.best().tuning, first.best().tuning);
  EXPECT_EQ(resumed.trials()[3].problem, "it does not fit");
}

} // namespace
} // namespace mpk::cli
