#ifndef MPK_TEST_RUNTIME_VERIFY_LAYEREDSCHEDULE_H
#define MPK_TEST_RUNTIME_VERIFY_LAYEREDSCHEDULE_H

#include "runtime/verify/Schedule.h"

namespace mpk::test {

/// A safe schedule shaped like a lowered decoder, with one task per worker in each layer. A task
/// waits for the whole layer before, reads the two buffers last written and a slice of a weight,
/// and writes a slice of the columns of its layer's 64-row buffer. Buffers of five widths take
/// turns at three arena offsets. Layer L signals event L, and its tasks start at L * workers.
Schedule layeredSchedule(uint32_t layers, uint32_t workers);

} // namespace mpk::test

#endif
