// Measures the verifier on a layered schedule: VerifierBenchmark TASKS WORKERS

#include "runtime/verify/Verifier.h"
#include "test/runtime/verify/LayeredSchedule.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sys/resource.h>

int main(int argc, char **argv) {
  long tasks = argc == 3 ? std::strtol(argv[1], nullptr, 10) : 0;
  long workers = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
  if (tasks < 1 || tasks > 4'000'000 || workers < 1 || workers > 256) {
    std::fputs("usage: VerifierBenchmark TASKS WORKERS (up to 4000000 and 256)\n", stderr);
    return 2;
  }
  mpk::Schedule schedule = mpk::test::layeredSchedule((tasks + workers - 1) / workers, workers);

  auto start = std::chrono::steady_clock::now();
  mpk::Finding finding = mpk::verifySchedule(schedule);
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("%zu tasks on %ld workers: %s in %.3f s; the process peaked at %ld MiB\n",
              schedule.tasks.size(), workers, finding.isSafe() ? "safe" : finding.message.c_str(),
              elapsed.count(), usage.ru_maxrss / 1024);
  return finding.isSafe() ? 0 : 1;
}
