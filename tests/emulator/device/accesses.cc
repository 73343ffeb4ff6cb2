// The compiler's AddressSanitizer pass calls these before each access that a kernel makes to
// memory. Accesses to LDS go to its checker, and the rest to the sanitizer's own run-time library.
#include <cstdint>
#include <cstring>

#include "tests/emulator/device/block.h"

extern "C" {
void __asan_loadN(uintptr_t address, size_t bytes);
void __asan_storeN(uintptr_t address, size_t bytes);
}

namespace wave {
namespace {

void Check(const volatile void* pointer, size_t bytes, Access access, void* caller) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (bytes == 0) return;
  if (Lds& lds = BlockLds(); lds.Covers(address)) {
    Lane& lane = *RunningLane();
    lane.lds_write_in_flight |= access != Access::kRead;
    lds.Check(address, bytes, access, lane.thread, caller);
  } else if (access == Access::kRead) {
    __asan_loadN(address, bytes);
  } else {
    __asan_storeN(address, bytes);
  }
}

}  // namespace

#define CALLER __builtin_return_address(0)

#define DEFINE_ACCESSES(bytes)                                                                 \
  void wave_load##bytes(const void* address) { Check(address, bytes, Access::kRead, CALLER); } \
  void wave_store##bytes(void* address) { Check(address, bytes, Access::kWrite, CALLER); }

#pragma GCC visibility push(default)
extern "C" {

DEFINE_ACCESSES(1)
DEFINE_ACCESSES(2)
DEFINE_ACCESSES(4)
DEFINE_ACCESSES(8)
DEFINE_ACCESSES(16)

void wave_loadN(const void* address, size_t bytes) { Check(address, bytes, Access::kRead, CALLER); }
void wave_storeN(void* address, size_t bytes) { Check(address, bytes, Access::kWrite, CALLER); }

void* wave_memcpy(void* target, const void* source, size_t bytes) {
  Check(source, bytes, Access::kRead, CALLER);
  Check(target, bytes, Access::kWrite, CALLER);
  return std::memmove(target, source, bytes);
}

void* wave_memmove(void* target, const void* source, size_t bytes)
    __attribute__((alias("wave_memcpy")));

void* wave_memset(void* target, int value, size_t bytes) {
  Check(target, bytes, Access::kWrite, CALLER);
  return std::memset(target, value, bytes);
}

void wave_atomic(const volatile void* address, unsigned bytes) {
  Check(address, bytes, Access::kAtomic, CALLER);
}
}
#pragma GCC visibility pop

}  // namespace wave
