mpk_library(MpkAbsentVirtualGpu SOURCES Absent.cpp LINKS MpkDriver)
if(NOT MPK_VIRTUAL_GPU)
  add_library(MpkVirtualGpu ALIAS MpkAbsentVirtualGpu)
  return()
endif()

set(handlers
    instructions/Access.cpp instructions/AsyncCopy.cpp instructions/Atomic.cpp
    instructions/Barrier.cpp instructions/Bits.cpp instructions/Collective.cpp
    instructions/Compare.cpp instructions/Control.cpp instructions/Convert.cpp
    instructions/Float.cpp instructions/Half.cpp instructions/Integer.cpp instructions/Lanewise.cpp
    instructions/LoadStore.cpp instructions/Matrix.cpp instructions/Move.cpp
    instructions/AsyncProxy.cpp instructions/Mbarrier.cpp instructions/TensorCopy.cpp
    instructions/Rounding.cpp instructions/SpecialRegisters.cpp instructions/Warpgroup.cpp)
# Wide vectors pass only between inlined functions, so their calling convention does not matter.
# A loop that cannot be vectorised, such as a division's, is still right.
set_source_files_properties(${handlers} check/Accesses.cpp PROPERTIES
                            COMPILE_OPTIONS "-Wno-psabi;-Wno-pass-failed")

mpk_library(MpkVirtualGpu
  SOURCES VirtualDriver.cpp
          api/Context.cpp api/Device.cpp api/DeviceCalls.cpp api/EventCalls.cpp api/Function.cpp
          api/LaunchCalls.cpp api/Meeting.cpp api/MemoryCalls.cpp api/Module.cpp api/PeerCalls.cpp
          api/Platform.cpp api/Stream.cpp api/TensorMapCalls.cpp
          check/Accesses.cpp check/BlockOrder.cpp check/Checker.cpp check/History.cpp
          check/Knowledge.cpp check/Reports.cpp check/Semantics.cpp
          decode/ControlFlow.cpp decode/Decoder.cpp decode/Emitter.cpp decode/Forms.cpp
          decode/Isa.cpp decode/RegisterAllocator.cpp decode/RegisterWatch.cpp decode/Symbols.cpp
          machine/AddressSpace.cpp machine/Block.cpp machine/Clock.cpp machine/Kernel.cpp
          machine/Launch.cpp machine/Patterns.cpp machine/Warp.cpp
          machine/BulkCopy.cpp machine/Mbarriers.cpp machine/PendingCopy.cpp machine/TensorMap.cpp
          ptx/Lexer.cpp ptx/Parser.cpp ptx/Type.cpp
          timed/Cache.cpp timed/Cost.cpp timed/Dram.cpp timed/Footprint.cpp
          timed/InstructionCaches.cpp timed/MachineCode.cpp timed/MemorySystem.cpp
          timed/Omission.cpp timed/Scheduler.cpp timed/TimedGpu.cpp timed/WarpClock.cpp
          timed/WarpMbarrierTime.cpp timed/WarpMemoryTime.cpp timed/WarpProductTime.cpp
          ${handlers}
  LINKS MpkDriver MpkSupport Threads::Threads)
