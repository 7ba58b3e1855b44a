mpk_library(MpkHost
  SOURCES Baseline.cpp Benchmark.cpp BoundBuffers.cpp Constants.cpp CriticalPath.cpp Derivation.cpp
          Device.cpp Engine.cpp Faults.cpp Footprint.cpp Generate.cpp Group.cpp Instance.cpp
          InstanceOptions.cpp LoadedKernel.cpp Mailroom.cpp Memory.cpp NetworkBenchmark.cpp
          OpenRequests.cpp PackedWeights.cpp Placement.cpp Queues.cpp RegionMonitor.cpp Request.cpp Stopwatch.cpp
          Synthetic.cpp Turn.cpp
  LINKS MpkArtifact MpkDriver MpkFormats MpkServing MpkTasks MpkVirtualGpu)
