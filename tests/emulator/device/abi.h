// What a kernel that is built for the host asks of the emulator. Kernels include it, so it includes
// nothing.
#pragma once

namespace wave {

// Where the calling lane is. Arrays run over x, y and z.
struct Place {
  unsigned thread[3];
  unsigned block[3];
  unsigned threads[3];
  unsigned blocks[3];
  unsigned lane;
  unsigned lanes;
};

// One lane's registers in a matrix instruction.
struct MatrixOperands {
  const char* builtin;  // Without "__builtin_amdgcn_".
  const void* a;
  const void* b;
  float* accumulator;  // C, which becomes D.
  // MFMA's `cbsz` and `blgp`. In the scaled instruction they name the formats.
  int a_modifier;
  int b_modifier;
  unsigned char a_scale;  // E8M0.
  unsigned char b_scale;
};

constexpr int kMostParameters = 32;

struct Signature {
  int most_threads;
  int parameters;
  unsigned bytes[kMostParameters];
};

struct Entry {
  const char* name;
  void (*call)(void* const* parameters);
  Signature signature;
};

// What a built source exports, as `wave_module`.
struct Module {
  const Entry* entries;
  const Entry* entries_end;
  char* lds;  // Its static LDS.
  char* lds_end;
};

// At least this much address space after either kind of LDS holds nothing that a kernel may touch.
constexpr unsigned kLdsMargin = 256 * 1024;

#pragma GCC visibility push(default)
extern "C" {

__attribute__((const)) const Place* wave_place();

// The lane's LDS writes so far have landed.
void wave_fence();
void wave_block_barrier();
// Announces an atomic operation, which the caller then does.
void wave_atomic(const volatile void* address, unsigned bytes);

// Each of these waits for the other lanes of the wave. A lane that has returned, or is at a
// barrier, is inactive, and reads as zero.
void wave_barrier();
unsigned wave_read_lane(unsigned value, unsigned source);
unsigned wave_read_first_lane(unsigned value);
unsigned long long wave_ballot(bool vote);
void wave_matrix(const MatrixOperands* operands);
}
#pragma GCC visibility pop

}  // namespace wave
