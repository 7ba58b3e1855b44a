#include "runtime/verify/Verifier.h"

#include "runtime/verify/ScheduleJson.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

namespace mpk {
namespace {

using Kind = Schedule::BufferKind;

/// Two workers write the even and odd words of `h`, and an unplaced task sums them.
constexpr std::string_view kExample = R"({
  "format": "mpk.schedule", "version": 1, "workers": 2, "comment": "ignored",
  "buffers": [{"name": "x", "kind": "input", "bytes": 64},
              {"name": "h", "kind": "scratch", "bytes": 64, "arena_offset": 128},
              {"name": "y", "kind": "output", "bytes": 4}],
  "events": ["ready", "spare"],
  "tasks": [
    {"name": "even", "worker": 0, "signals": ["ready"], "op": {"also": "ignored"},
     "reads": [{"buffer": "x", "offset": 0, "size": 64}],
     "writes": [{"buffer": "h", "offset": 0, "size": 4, "repeat": 8, "stride": 8}]},
    {"name": "odd", "worker": 1, "signals": ["ready"],
     "writes": [{"buffer": "h", "offset": 4, "size": 4, "repeat": 8, "stride": 8}]},
    {"name": "sum", "worker": null, "waits": [{"event": "ready", "count": 2}],
     "reads": [{"buffer": "h", "offset": 0, "size": 64}],
     "writes": [{"buffer": "y", "offset": 0, "size": 4}]}]})";

enum : uint32_t { X, H, Y, Overlay };
enum : uint32_t { Ready, Spare };
enum : uint32_t { Even, Odd, Sum, Added };

class VerifierTest : public testing::Test {
protected:
  std::string judge(const VerifyOptions &options = {}) {
    Finding finding = verifySchedule(schedule, options);
    noted.clear();
    for (const Finding::Note &note : finding.notes)
      noted.push_back(note.task);
    return std::string(toString(finding.verdict)) + (finding.isSafe() ? "" : ": ") +
           finding.message;
  }

  /// Adds a task that writes a buffer laid over the second half of `h`.
  Schedule::Task &addOverlayWriter() {
    schedule.buffers.push_back({"g", Kind::Scratch, 32, 160});
    schedule.tasks.push_back({"reuse", std::nullopt, {{Ready, 2}}, {}, {}, {{Overlay, 0, 32}}});
    return schedule.tasks.back();
  }

  Schedule schedule = readSchedule(JsonValue::parse(kExample, "example"));
  std::vector<Schedule::Task> &tasks = schedule.tasks;
  std::vector<uint32_t> noted;
};

TEST_F(VerifierTest, AcceptsInterleavedWrites) { EXPECT_EQ(judge(), "safe"); }

TEST_F(VerifierTest, AcceptsAScheduleWithoutTasks) {
  schedule = {1, {}, {}, {}};
  EXPECT_EQ(judge(), "safe");
}

TEST_F(VerifierTest, AcceptsOrderFromAQueueAlone) {
  tasks[Odd].worker = tasks[Sum].worker = 0;
  tasks[Sum].waits.clear();
  EXPECT_EQ(judge(), "safe");
}

TEST_F(VerifierTest, AcceptsAPartialCountThatOnlyOneSetCanReach) {
  tasks.push_back({"late", std::nullopt, {{Ready, 2}}, {Ready}, {}, {}});
  EXPECT_EQ(judge(), "safe");
  tasks[Added].waits.clear();
  EXPECT_THAT(judge(), HasSubstr("race"));
}

TEST_F(VerifierTest, LetsOnlyOneTeamShareAWrite) {
  tasks[Even].writes = tasks[Odd].writes = {{H, 0, 64}};
  tasks[Even].team = 0;
  EXPECT_THAT(judge(), HasSubstr("race"));
  tasks[Odd].team = 1;
  EXPECT_THAT(judge(), HasSubstr("race"));
  tasks[Odd].team = 0;
  EXPECT_EQ(judge(), "safe");
  tasks[Odd].writes = {{H, 0, 32}};
  EXPECT_THAT(judge(), HasSubstr("race"));
}

TEST_F(VerifierTest, OrdersAReadAfterEveryMemberOfATeam) {
  for (uint32_t member : {Even, Odd}) {
    tasks[member].writes = {{H, 0, 64}};
    tasks[member].team = 0;
  }
  tasks[Sum].waits[0].count = 1;
  for (uint32_t silent : {Even, Odd}) {
    tasks[silent].signals.clear();
    EXPECT_THAT(judge(), HasSubstr("race")) << silent;
    EXPECT_THAT(noted, testing::UnorderedElementsAre(Sum, silent));
    tasks[silent].signals = {Ready};
  }
}

TEST_F(VerifierTest, NamesTheRegionThatLeavesItsBuffer) {
  tasks[Odd].writes[0].offset = 5;
  EXPECT_EQ(judge(),
            R"(out-of-bounds: task "odd" writes a region that spans bytes [5, 65) of "h", )"
            "which has 64");
  EXPECT_THAT(noted, ElementsAre(Odd));
}

TEST_F(VerifierTest, ExplainsACountAboveTheSignallers) {
  tasks[Sum].waits[0].count = 3;
  EXPECT_THAT(judge(), HasSubstr(R"(deadlock: task "sum" waits for "ready" to reach 3, but the )"
                                 "number of tasks that signal it is 2"));
}

TEST_F(VerifierTest, ShowsACycleThroughAQueue) {
  tasks[Sum].worker = 1;
  std::swap(tasks[Odd], tasks[Sum]);
  EXPECT_EQ(judge(), "deadlock: 2 of 3 tasks never start, because of a cycle: "
                     R"("sum" waits for "ready" to reach 2, but it stays at 1 without "odd"; )"
                     R"("odd" is at place 1 in the queue of worker 1, behind "sum" at place 0)");
  EXPECT_THAT(noted, ElementsAre(1, 2));
}

TEST_F(VerifierTest, KeepsALongCycleWholeInTheNotes) {
  schedule = {1, {}, std::vector<std::string>(520), {}};
  for (uint32_t link = 0; link < 520; ++link)
    tasks.push_back({"link", std::nullopt, {{link, 1}}, {(link + 1) % 520}, {}, {}});
  EXPECT_THAT(judge(), EndsWith("and 8 more links"));
  EXPECT_EQ(noted.size(), 520u);
}

TEST_F(VerifierTest, SuggestsTheWaitThatEndsARace) {
  tasks[Sum].waits[0].count = 1;
  EXPECT_EQ(judge(), R"(race: task "even" writes bytes [0, 4) of "h" and task "sum" reads bytes )"
                     R"([0, 4) of "h", and neither precedes the other; to order them, let "sum" )"
                     R"(wait for "ready" to reach 2)");
  EXPECT_THAT(noted, ElementsAre(Sum, Even));
}

TEST_F(VerifierTest, MakesTheReaderWaitEvenIfItIsListedFirst) {
  tasks[Sum].waits.clear();
  std::swap(tasks[Even], tasks[Sum]);
  EXPECT_THAT(judge(), EndsWith(R"(let "sum" wait for "ready" to reach 2)"));
}

TEST_F(VerifierTest, NeverSuggestsAWaitThatWouldDeadlock) {
  tasks[Odd].writes[0].offset = 3;
  EXPECT_THAT(judge(),
              EndsWith(R"(let "even" signal a new event, and "odd" wait for it to reach 1)"));
}

TEST_F(VerifierTest, AllowsReuseOnlyAfterTheLastRead) {
  addOverlayWriter();
  EXPECT_THAT(judge(), HasSubstr(R"(race: task "sum" reads bytes [32, 64) of "h" and task "reuse" )"
                                 R"(writes bytes [0, 32) of "g" (both at arena offset 160))"));
  tasks[Sum].signals = {Spare};
  tasks[Added].waits = {{Spare, 1}};
  EXPECT_EQ(judge(), "safe");
}

TEST_F(VerifierTest, RefusesAReadOfAnotherBuffersBytes) {
  addOverlayWriter().signals = {Spare};
  tasks[Sum].waits = {{Spare, 1}};
  EXPECT_THAT(judge(), HasSubstr(R"(uninitialized: task "sum" reads bytes [32, 64) of "h", which )"
                                 R"(task "reuse" last wrote through "g")"));
  EXPECT_THAT(noted, ElementsAre(Sum, Added));
  tasks[Added].writes.push_back({H, 32, 32});
  EXPECT_EQ(judge(), "safe");
}

TEST_F(VerifierTest, RefusesAReadThatOnlyTheSameTaskWrites) {
  tasks[Sum].reads.push_back({Y, 1, 2});
  EXPECT_EQ(judge(), R"(uninitialized: task "sum" reads bytes [1, 3) of "y", which no preceding )"
                     "task wrote");
}

TEST_F(VerifierTest, RefusesAnOutputThatIsNotWhollyWritten) {
  tasks[Sum].writes[0].size = 3;
  EXPECT_THAT(judge(), HasSubstr(R"(uninitialized: no task writes bytes [3, 4) of "y")"));
  tasks[Sum].writes.clear();
  EXPECT_THAT(judge(), HasSubstr(R"(uninitialized: no task writes bytes [0, 4) of "y")"));
}

TEST_F(VerifierTest, RequiresEveryTaskToPrecedeTheClosingOne) {
  EXPECT_EQ(judge({Sum}), "safe");
  tasks.push_back({"stray", 0, {}, {Spare}, {}, {}});
  EXPECT_THAT(judge({Sum}), EndsWith(R"(let "sum" wait for "spare" to reach 1)"));
  EXPECT_THAT(noted, ElementsAre(Added, Sum));
  tasks[Sum].worker = 0;
  EXPECT_THAT(judge({Sum}), HasSubstr("starts only afterwards"));
  EXPECT_THAT(judge({9}), HasSubstr("malformed"));
}

TEST_F(VerifierTest, TrustsNoNumber) {
  using Mutation = void (*)(Schedule &);
  const std::pair<Mutation, const char *> cases[] = {
      {[](Schedule &s) { s.workers = 0; }, "has workers 0"},
      {[](Schedule &s) { s.buffers[H].arenaOffset = INT64_MAX; }, "has arena_offset"},
      {[](Schedule &s) { s.buffers[H].bytes = 0; }, "has bytes 0"},
      {[](Schedule &s) { s.tasks[Odd].worker = 2; }, "has worker 2; expected 0 to 1"},
      {[](Schedule &s) { s.tasks[Odd].signals = {7}; }, "event number 7"},
      {[](Schedule &s) { s.tasks[Sum].waits[0].event = 8; }, "event number 8"},
      {[](Schedule &s) { s.tasks[Sum].waits[0].count = 0; }, "at least 1"},
      {[](Schedule &s) { s.tasks[Sum].reads[0].buffer = 9; }, "buffer number 9"},
      {[](Schedule &s) { s.tasks[Sum].reads[0].offset = -1; }, "has offset -1"},
      {[](Schedule &s) { s.tasks[Odd].writes[0].repeat = 1e12; }, "has repeat"},
      {[](Schedule &s) { s.tasks[Odd].writes[0].stride = 0; }, "has stride 0"},
      {[](Schedule &s) { s.tasks[Odd].writes[0].stride = int64_t{1} << 48; }, "spans more than"},
      {[](Schedule &s) { s.tasks[Odd].writes[0].repeat = 1 << 24; }, "separate pieces"},
  };
  const Schedule original = schedule;
  for (auto [mutate, message] : cases) {
    schedule = original;
    mutate(schedule);
    EXPECT_THAT(judge(), testing::AllOf(testing::StartsWith("malformed"), HasSubstr(message)));
  }
}

TEST(ScheduleJsonTest, RefusesMalformedDocuments) {
  struct Edit {
    std::string_view from, to, message;
  };
  const Edit edits[] = {
      {"mpk.schedule", "mpk.graph", "format: expected \"mpk.schedule\""},
      {R"("version": 1)", R"("version": 2)", "expected version 1"},
      {R"("workers": 2)", R"("workers": true)", "workers: expected an integer"},
      {R"("input")", R"("constant")", "buffers[0].kind: expected one of input, weight"},
      {R"("input")", R"("input", "arena_offset": 0)", "only scratch"},
      {R"("output")", R"("weight")", "read-only"},
      {R"("name": "y")", R"("name": "x")", "the buffer \"x\" is declared twice"},
      {R"("spare")", R"("ready")", "the event \"ready\" is declared twice"},
      {R"("odd")", R"("even")", "the task \"even\" is declared twice"},
      {R"("worker": 1)", R"("worker": 2)", "tasks[1].worker: expected an integer from 0 to 1"},
      {R"(["ready"])", R"(["ready", "ready"])", "signals \"ready\" twice"},
      {R"(["ready"])", R"(["done"])", "tasks[0].signals[0]: unknown event \"done\""},
      {R"(["ready"])", "null", "tasks[0].signals: expected an array"},
      {R"("buffer": "x")", R"("buffer": "z")", "unknown buffer \"z\""},
      {R"("count": 2)", R"("count": 4294967298)", "count: expected an integer from 1"},
      {R"("offset": 4)", R"("offset": -4)", "offset: expected an integer from 0"},
      {R"("size": 64)", R"("size": 64, "stride": 0)", "stride: expected an integer from 1"},
      {R"("repeat": 8)", R"("repeat": 1e12)", "repeat: expected an integer from 1"},
      {R"(, "stride": 8)", "", "\"stride\" is missing"},
  };
  for (const auto &[from, to, message] : edits) {
    std::string text(kExample);
    text.replace(text.find(from), from.size(), to);
    EXPECT_THAT(test::refusal([&] { readSchedule(JsonValue::parse(text, "s.json")); }),
                HasSubstr(std::string(message)));
  }
}

} // namespace
} // namespace mpk
