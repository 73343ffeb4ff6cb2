#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "base/status.h"
#include "tests/emulator/device/protocol.h"

namespace gemmtune {

// An emulator's process. Each call is done when it returns. Once a kernel has faulted, every call
// fails with the report of that fault. It is for one thread at a time.
class EmulatedGpu {
 public:
  static StatusOr<std::unique_ptr<EmulatedGpu>> Start(const std::string& arch);

  // Aligned to 256, with every bit set. A kernel that touches a byte beyond it faults.
  StatusOr<char*> Allocate(int64_t bytes) { return AskForMemory(wave::Command::kAllocate, bytes); }
  Status Free(void* memory);
  // Gigabytes of zeros, of which few are to be touched. They are never freed.
  StatusOr<char*> Reserve(int64_t bytes) { return AskForMemory(wave::Command::kReserve, bytes); }

  Status Write(void* target, std::string_view bytes);
  StatusOr<std::string> Read(const void* source, int64_t bytes);
  Status Fill(void* target, uint8_t value, int64_t bytes);
  Status Copy(void* target, const void* source, int64_t bytes);

  // Makes it a fault to touch each range, but for up to seven bytes at its end.
  Status Forbid(void* base, const std::vector<wave::Range>& ranges);
  Status Allow(void* target, int64_t bytes);

  // `module` is from BuildForHost. NOT_FOUND if it has no such kernel.
  StatusOr<wave::Loaded> Load(const Path& module, const std::string& kernel);

  // The values of the kernel's parameters, from their addresses.
  static std::string Pack(const wave::Loaded& kernel, void* const* parameters);
  Status Launch(const wave::Loaded& kernel, const wave::Geometry& geometry,
                const std::string& packed);

 private:
  EmulatedGpu() = default;
  StatusOr<std::string> Ask(const wave::Request& request, std::string_view payload = "");
  StatusOr<char*> AskForMemory(wave::Command command, int64_t bytes);

  Descriptor log_;  // In memory, so that nothing is left when the host is killed.
  std::unique_ptr<Child> process_;
  Status fault_;
};

}  // namespace gemmtune
