mpk_library(MpkHost
  SOURCES Constants.cpp Device.cpp Generate.cpp Instance.cpp LoadedKernel.cpp Memory.cpp Queues.cpp
          RegionMonitor.cpp
  LINKS MpkArtifact MpkDriver MpkFormats MpkTasks MpkVirtualGpu)
