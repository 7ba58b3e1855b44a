mpk_library(MpkMeasure
  SOURCES Baseline.cpp Benchmark.cpp CriticalPath.cpp NetworkBenchmark.cpp Stopwatch.cpp
          Synthetic.cpp TraceFile.cpp
  LINKS MpkHost)
mpk_library(MpkTracing SOURCES Tracing.cpp LINKS MpkCompilerApi MpkMeasure)
