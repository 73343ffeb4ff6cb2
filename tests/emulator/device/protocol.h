// What the emulator's process is asked. A message is a Request and then its payload, and each has
// one reply. A kernel that faults ends the process, which says why on its standard error.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tests/emulator/device/abi.h"

namespace wave {

enum class Command : int64_t {
  kAllocate,  // Replies with the address of `bytes` bytes.
  kReserve,   // The same, for zeros that take no memory until touched, and have no guard.
  kFree,
  kWrite,  // The payload.
  kRead,
  kFill,    // It fills with the byte `source`.
  kCopy,    // It copies from the address `source`.
  kForbid,  // Makes it a fault to touch any Range in the payload.
  kAllow,   // Undoes kForbid.
  kLoad,    // The payload is a file's path, a zero and a kernel's name. Replies with a Loaded.
  kLaunch,  // The kernel at `target`. The payload is a Geometry, and then each parameter.
};

struct Request {
  Command command{};
  uint64_t target = 0;
  uint64_t source = 0;
  int64_t bytes = 0;
};

// Bytes at a distance from Request::target.
struct Range {
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Loaded {
  uint64_t handle = 0;  // Zero if there is no such kernel.
  int64_t static_lds_bytes = 0;
  Signature signature{};
};

struct Geometry {
  std::array<uint32_t, 3> blocks{1, 1, 1};
  std::array<uint32_t, 3> threads{1, 1, 1};
  uint32_t dynamic_lds_bytes = 0;
  // Waves and lanes take their turns upwards if this is even, and downwards if it is odd. It also
  // seeds the order of the blocks.
  uint32_t order = 0;
};

template <typename Value>
std::string Encode(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// Removes a Value from the front of `bytes`.
template <typename Value>
Value Take(std::string_view& bytes) {
  Value value{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(value)));
  return value;
}

inline int LanesOf(std::string_view arch) { return arch.starts_with("gfx9") ? 64 : 32; }

}  // namespace wave
