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
  const char* builtin;  // The name lacks "__builtin_amdgcn_".
  const void* a;
  const void* b;
  float* accumulator;  // C, which becomes D.
  // MFMA's `cbsz` and `blgp`. In the scaled instruction they name the formats.
  int a_modifier;
  int b_modifier;
  unsigned char a_scale;  // E8M0.
  unsigned char b_scale;
};

enum class MmaFormat { kBf16, kF16, kE4m3 };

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
// ldmatrix, once lane l has read row l % 8 of matrix l / 8.
void wave_deal_matrices(const unsigned* row, unsigned* matrices, int count, bool transposed);
void wave_mma_sync(MmaFormat format, const unsigned* a, const unsigned* b, float* sums);

// cp.async, of up to 16 bytes that the lane has read. They reach LDS as late as they may: in the
// wait that leaves no more than `pending` later groups in flight.
void wave_copy_later(void* target, const void* source, int bytes);
void wave_commit_copies();
void wave_await_copies(int pending);

void wave_require_alignment(const void* address, int bytes);
}
#pragma GCC visibility pop

}  // namespace wave
