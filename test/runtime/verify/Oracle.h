#ifndef MPK_TEST_RUNTIME_VERIFY_ORACLE_H
#define MPK_TEST_RUNTIME_VERIFY_ORACLE_H

#include "runtime/verify/Verifier.h"

namespace mpk::test {

/// The verdict on a tiny well-formed schedule, from every state of every execution and byte by
/// byte. It shares no code or method with the verifier.
Verdict bruteForceVerdict(const Schedule &schedule, const VerifyOptions &options);

} // namespace mpk::test

#endif
