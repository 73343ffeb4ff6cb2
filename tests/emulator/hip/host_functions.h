// How a stand-in for a vendor's library reaches the emulated GPUs' memory. They are only for a
// function that hipLaunchHostFunc runs, which may not call HIP. False if the GPU has faulted.
#pragma once

#include <cstddef>

extern "C" {
[[gnu::visibility("default")]] bool waveDownload(void* host, const void* source, size_t bytes);
[[gnu::visibility("default")]] bool waveUpload(void* target, const void* host, size_t bytes);
}
