#pragma once

#include <array>
#include <cstddef>

namespace wave {

// A function with a stack of its own, which runs only between Resume and Suspend. A switch costs
// nanoseconds, where swapcontext would make a system call. Its stack is never freed.
class Fibre {
 public:
  // `body` never returns.
  explicit Fibre(void (*body)());
  Fibre(const Fibre&) = delete;
  Fibre& operator=(const Fibre&) = delete;

  void Resume();
  void Suspend();

 private:
  using Registers = std::array<void*, 5>;

  [[noreturn]] void Start();

  void (*body_)();
  bool started_ = false;
  Registers inside_{};
  Registers outside_{};
};

}  // namespace wave
