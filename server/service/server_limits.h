// How much one server takes on. docs/service.md lists these with the fixed ones.
#pragma once

namespace gemmtune {

struct Limits {
  int message_mib = 64;
  int source_kib = 1024;
  int job_problems = 1'000'000;
  // Tune and Compile calls in hand, and apart from those, WatchJob calls. Each holds two threads.
  int queued = 256;
  double trial_seconds = 3600;
  double compile_seconds = 300;
  int compile_memory_mib = 8192;
};

}  // namespace gemmtune
