#include "tests/emulator/device/fault.h"

#include <fmt/format.h>
#include <sanitizer/common_interface_defs.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "tests/emulator/device/block.h"

namespace wave {
namespace {

void SayWhere() {
  const Lane* const lane = RunningLane();
  if (lane == nullptr) return;
  fmt::print(stderr, "in block {}, wave {}, lane {}\n", fmt::join(lane->place.block, ","),
             lane->thread / lane->place.lanes, lane->place.lane);
}

}  // namespace

void Fault(const std::string& message) {
  fmt::print(stderr, "{}\n", message);
  SayWhere();
  if (RunningLane() != nullptr) __sanitizer_print_stack_trace();
  _exit(1);
}

std::string SourceOf(void* address) {
  std::array<char, 2048> frames{};
  __sanitizer_symbolize_pc(address, "%s:%l", frames.data(), frames.size() - 1);
  std::string text;
  for (const char* frame = frames.data(); *frame != '\0'; frame += std::strlen(frame) + 1) {
    text += fmt::format("{}{}", text.empty() ? "" : " from ", frame);
  }
  return text;
}

}  // namespace wave

#pragma GCC visibility push(default)
extern "C" {

void __asan_on_error() { wave::SayWhere(); }

const char* __asan_default_options() {
  return "detect_leaks=0:redzone=2048:quarantine_size_mb=64:allocator_may_return_null=1:"
         "malloc_context_size=0:verify_asan_link_order=0:stack_trace_format=\"  at %s:%l\"";
}
}
#pragma GCC visibility pop
