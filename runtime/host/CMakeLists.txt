mpk_library(MpkHost
  SOURCES Baseline.cpp Benchmark.cpp Constants.cpp CriticalPath.cpp Device.cpp Generate.cpp
          Instance.cpp LoadedKernel.cpp Memory.cpp Queues.cpp RegionMonitor.cpp Stopwatch.cpp
          Synthetic.cpp
  LINKS MpkArtifact MpkDriver MpkFormats MpkTasks MpkVirtualGpu)
