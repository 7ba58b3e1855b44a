#ifndef MPK_RUNTIME_VGPU_DECODE_REGISTERWATCH_H
#define MPK_RUNTIME_VGPU_DECODE_REGISTERWATCH_H

#include "runtime/vgpu/decode/Draft.h"

namespace mpk::vgpu {

/// A `wgmma` takes effect at once here, so results cannot show a missing wait or fence. This puts
/// an op that looks for those before each op that touches a register of a `wgmma`. Moves only pass
/// a register's state on, since ptxas gives their two sides one register. The new ops cost no time.
void watchProductRegisters(Draft &draft, Kernel &kernel);

} // namespace mpk::vgpu

#endif
