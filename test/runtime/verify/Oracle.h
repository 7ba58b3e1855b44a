#ifndef MPK_TEST_RUNTIME_VERIFY_ORACLE_H
#define MPK_TEST_RUNTIME_VERIFY_ORACLE_H

#include "runtime/verify/Verifier.h"

namespace mpk::test {

constexpr size_t kMaxOracleTasks = 256;

/// The verdict on a well-formed schedule that is short or has few workers, from every state of
/// every execution and byte by byte. It shares no code or method with the verifier.
Verdict bruteForceVerdict(const Schedule &schedule, const VerifyOptions &options);

} // namespace mpk::test

#endif
