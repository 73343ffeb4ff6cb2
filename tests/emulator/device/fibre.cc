#include "tests/emulator/device/fibre.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "tests/emulator/device/fault.h"

namespace wave {
namespace {

constexpr size_t kStackBytes = 1 << 20;
constexpr size_t kGuardBytes = 1 << 16;

// It may not share a function with the __builtin_setjmp.
[[noreturn, gnu::noinline]] void Jump(void** registers) { __builtin_longjmp(registers, 1); }

}  // namespace

Fibre::Fibre(void (*body)()) : body_(body) {}

void Fibre::Resume() {
  if (__builtin_setjmp(outside_.data()) != 0) return;
  if (started_) Jump(inside_.data());
  Start();
}

void Fibre::Suspend() {
  if (__builtin_setjmp(inside_.data()) == 0) Jump(outside_.data());
}

[[gnu::noinline]] void Fibre::Start() {
  started_ = true;
  void* const stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) Fault("there is no memory for a lane's stack");
  mprotect(stack, kGuardBytes, PROT_NONE);
  // Stacks whose tops are a whole number of pages apart would evict each other from the cache.
  static size_t made = 0;
  const size_t stagger = made++ % 64 * 1088;

  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes - stagger};
  context.uc_link = nullptr;
  makecontext(&context, body_, 0);
  setcontext(&context);
  Fault("a lane could not be started");
}

}  // namespace wave
