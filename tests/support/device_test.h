// For tests that launch kernels themselves, on the first device of GEMMTUNE_TEST_BACKEND.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"
#include "kernels_src/reference/source.h"
#include "runtime/devices.h"
#include "server/compile/compiler.h"
#include "server/measure/test_case.h"
#include "tests/server/tuning/fixture.h"

namespace gemmtune {

constexpr v1::Backend kBackend = v1::GEMMTUNE_TEST_BACKEND;
constexpr bool kOnCpu = kBackend == v1::BACKEND_CPU;

inline int64_t NumberFrom(const char* variable, int64_t usual) {
  const std::string text = Environment(variable);
  return text.empty() ? usual : std::stoll(text);
}

class DeviceTest : public TunerTest {
 protected:
  void SetUp() override {
    if (!kOnCpu && !ListDevices(kBackend).ok()) GTEST_SKIP() << "no GPU";
    ASSERT_OK_AND_ASSIGN(context_, OpenContext({.backend = kBackend}));
  }

  Driver& driver() const { return context_->driver(); }
  const v1::Device& device() const { return driver().device(); }

  // In this process, and once for each source.
  StatusOr<v1::Binary> Compile(const Source& source) const {
    const Compiler& compiler = CompilerOf(kBackend);
    ipc::CompileJob job;
    job.set_name(source.name);
    job.set_text(source.text);
    for (const std::string& option : compiler.Options(device())) job.add_options(option);
    for (const auto& [name, value] : source.definitions) {
      job.add_options(fmt::format("-D{}={}", name, value));
    }
    static std::map<std::string, v1::Binary> compiled;
    v1::Binary& binary = compiled[job.SerializeAsString()];
    if (!binary.code().empty()) return binary;
    GT_ASSIGN_OR_RETURN(const ipc::CompileOutput output, compiler.Compile(job));
    if (output.has_rejection()) return Failure("{}", output.rejection());
    binary.set_code(output.code());
    binary.set_hash(Sha256(output.code()));
    return binary;
  }

  // It checks any problem that has the same CheckingSources.
  MeasureContext MeasureContextFor(const v1::Problem& problem) const {
    std::vector<v1::Binary> kernels;
    for (const Source& source : CheckingSources(problem))
      kernels.push_back(Compile(source).value());
    return {*context_, CheckingKernels::Load(*context_, kernels).value(), 8 * kGiB, 60};
  }

  // The plan of a winner in the store.
  StatusOr<std::unique_ptr<Executable>> Load(const v1::Plan& plan) const {
    std::vector<v1::Binary> binaries;
    for (const std::string& hash : plan.binaries()) {
      GT_ASSIGN_OR_RETURN(binaries.emplace_back(), store_->GetBinary(hash));
    }
    return Executable::Load(driver(), plan, binaries);
  }

  std::unique_ptr<DeviceContext> context_;
};

}  // namespace gemmtune
