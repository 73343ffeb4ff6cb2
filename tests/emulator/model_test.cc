// The emulator itself, on kernels of a few lines.
#include <cstring>
#include <map>

#include "tests/emulator/device/instructions.h"
#include "tests/emulator/emulated_gpu.h"
#include "tests/emulator/host_build.h"
#include "tests/support/matchers.h"

namespace gemmtune {
namespace {

using testing::Each;
using testing::ElementsAre;
using Words = std::vector<int>;

constexpr int kThreads = 128;
constexpr int kWords = 1024;

constexpr const char* kKernels = R"(
#define KERNEL(name) extern "C" __global__ void name(int* out)
#define THREAD int(threadIdx.x)
__shared__ int fixed[128];
extern __shared__ int dynamic[];

KERNEL(exchange) {
  fixed[THREAD] = THREAD;
  __syncthreads();
  out[THREAD] = fixed[127 - THREAD];
}
KERNEL(read_after_write) {
  fixed[THREAD] = THREAD;
  out[THREAD] = fixed[THREAD ^ 64];
}
KERNEL(write_after_read) {
  out[THREAD] = fixed[0];
  __builtin_amdgcn_wave_barrier();
  if (THREAD == 127) fixed[0] = 1;
}
KERNEL(within_a_wave) {
  fixed[THREAD] = THREAD;
  out[THREAD] = fixed[THREAD ^ 1];
}
KERNEL(within_a_wave_in_order) {
  fixed[THREAD] = THREAD;
  __builtin_amdgcn_wave_barrier();
  out[THREAD] = fixed[THREAD ^ 1];
}
KERNEL(no_fence) {
  fixed[THREAD] = THREAD;
  __builtin_amdgcn_s_barrier();
}
KERNEL(count) {
  if (THREAD == 0) dynamic[0] = 0;
  __syncthreads();
  atomicAdd(&dynamic[0], 1);
  __syncthreads();
  if (THREAD == 0) atomicAdd(out, dynamic[0]);
}
KERNEL(count_uncleared) {
  if (THREAD == 0) dynamic[0] = 0;
  atomicAdd(&dynamic[0], 1);
}
KERNEL(leftovers) {
  atomicAdd(out + THREAD, fixed[THREAD] + dynamic[THREAD]);
  fixed[THREAD] = dynamic[THREAD] = 0;
}
KERNEL(past_fixed) { fixed[THREAD + 1] = 0; }
KERNEL(past_dynamic) { out[THREAD] = dynamic[THREAD + 1]; }
KERNEL(past_memory) { out[THREAD + 1024 - 127] = 0; }
KERNEL(past_registers) {
  int held[4];
  for (int i = 0; i < 4; ++i) held[i] = out[i];
  out[THREAD + 4] = held[THREAD % 5];
}
KERNEL(last_writer) { *out = blockIdx.x * 1000 + THREAD; }
KERNEL(lanes) {
  out[THREAD] = __shfl_xor(THREAD, 16);
  out[THREAD + 128] = __builtin_amdgcn_readlane(THREAD, warpSize - 1);
  if (THREAD % warpSize < 3) return;
  out[THREAD + 256] = __builtin_amdgcn_readfirstlane(THREAD);
  out[THREAD + 384] = __builtin_popcountll(__builtin_amdgcn_ballot_w64(THREAD % 2 == 0));
}
KERNEL(unequal_halves) {
  using Shorts = short __attribute__((ext_vector_type(16)));
  *out = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(Shorts(short(THREAD)), Shorts{}, {})[0];
}
)";

// The words of `out`, which start as zeros, after three blocks of the kernel.
StatusOr<Words> RunKernel(const std::string& name, const std::string& arch = "gfx942",
                          uint32_t order = 0) {
  static std::map<std::string, Path> modules;
  if (!modules.contains(arch)) {
    GT_ASSIGN_OR_RETURN(modules[arch], BuildForHost(kKernels, {"--offload-arch=" + arch, "-include",
                                                               HipPrelude()}));
  }
  GT_ASSIGN_OR_RETURN(const auto gpu, EmulatedGpu::Start(arch));
  GT_ASSIGN_OR_RETURN(const wave::Loaded kernel, gpu->Load(modules[arch], name));
  GT_ASSIGN_OR_RETURN(char* const out, gpu->Allocate(4 * kWords));
  GT_RETURN_IF_ERROR(gpu->Fill(out, 0, 4 * kWords));
  GT_RETURN_IF_ERROR(
      gpu->Launch(kernel, {{3, 1, 1}, {kThreads, 1, 1}, 4 * kThreads, order}, wave::Encode(out)));
  GT_ASSIGN_OR_RETURN(const std::string bytes, gpu->Read(out, 4 * kWords));
  Words words(kWords);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

auto Faults(const char* text) { return IsError(StatusCode::kInternal, text); }

TEST(Emulator, ABarrierOrdersLds) {
  ASSERT_OK_AND_ASSIGN(const Words out, RunKernel("exchange"));
  for (int thread = 0; thread < kThreads; ++thread) EXPECT_EQ(out[thread], 127 - thread);
  EXPECT_OK(RunKernel("within_a_wave_in_order"));
}

TEST(Emulator, FindsARaceInEitherOrder) {
  for (const char* kernel :
       {"read_after_write", "write_after_read", "within_a_wave", "count_uncleared"}) {
    for (const uint32_t order : {0, 1}) {
      EXPECT_THAT(RunKernel(kernel, "gfx942", order), Faults("race in LDS")) << kernel << order;
    }
  }
  EXPECT_THAT(RunKernel("no_fence"), Faults("needs a release fence"));
}

TEST(Emulator, AtomicsDoNotRace) {
  ASSERT_OK_AND_ASSIGN(const Words out, RunKernel("count"));
  EXPECT_EQ(out[0], 3 * kThreads);
}

TEST(Emulator, EachBlockFindsEveryBitOfLdsSet) {
  ASSERT_OK_AND_ASSIGN(Words out, RunKernel("leftovers"));
  out.resize(kThreads);
  EXPECT_THAT(out, Each(3 * -2));
}

TEST(Emulator, FindsAnAccessOneElementOutOfBounds) {
  EXPECT_THAT(RunKernel("past_fixed"), Faults("LDS: a write of 4 bytes at offset 512 of 512"));
  EXPECT_THAT(RunKernel("past_dynamic"), Faults("LDS: a read of 4 bytes at offset 512 of 512"));
  EXPECT_THAT(RunKernel("past_memory"), Faults("AddressSanitizer: heap-buffer-overflow"));
  EXPECT_THAT(RunKernel("past_registers"), Faults("AddressSanitizer: stack-buffer-overflow"));
}

TEST(Emulator, AnOddOrderReversesBlocksWavesAndLanes) {
  ASSERT_OK_AND_ASSIGN(const Words upwards, RunKernel("last_writer", "gfx942", 0));
  ASSERT_OK_AND_ASSIGN(const Words downwards, RunKernel("last_writer", "gfx942", 1));
  EXPECT_EQ(upwards[0] % 1000, kThreads - 1);
  EXPECT_EQ(downwards[0] % 1000, 0);
  EXPECT_NE(upwards[0] / 1000, downwards[0] / 1000);
}

TEST(Emulator, LanesReadWithinTheirOwnWave) {
  for (const auto& [arch, lanes] : {std::pair("gfx942", 64), {"gfx1100", 32}}) {
    ASSERT_OK_AND_ASSIGN(const Words out, RunKernel("lanes", arch));
    const int first = kThreads - lanes;
    const int thread = first + 5;
    EXPECT_THAT((Words{out[thread], out[thread + 128], out[thread + 256], out[thread + 384]}),
                ElementsAre(first + 21, kThreads - 1, first + 3, lanes / 2 - 2));
  }
}

TEST(Emulator, HoldsMatrixInstructionsToTheirRules) {
  EXPECT_THAT(RunKernel("unequal_halves", "gfx1100"), Faults("lanes 0 and 16 must give WMMA"));
  EXPECT_THAT(RunKernel("unequal_halves", "gfx942"), Faults("gfx942 has no wmma"));
}

// A product cannot tell the order of K, as long as both operands have the same. So it is pinned
// here, at one place of each layout: lane 21, and its last register but one.
TEST(Emulator, HasThePublishedLayouts) {
  const auto place = [](const char* builtin, const char* arch, int format = 0) {
    const wave::Instruction found = wave::FindInstruction(builtin, arch, format).value();
    const int sums = 256 / wave::LanesOf(arch);
    return std::pair(found.k(1, found.elements - 2), found.row(1, sums - 2));
  };
  EXPECT_EQ(place("mfma_f32_16x16x16bf16_1k", "gfx90a"), std::pair(6, 6));
  EXPECT_EQ(place("mfma_f32_16x16x32_fp8_fp8", "gfx942"), std::pair(14, 6));
  EXPECT_EQ(place("mfma_f32_16x16x32_bf16", "gfx950"), std::pair(14, 6));
  EXPECT_EQ(place("mfma_scale_f32_16x16x128_f8f6f4", "gfx950", 0), std::pair(94, 6));
  EXPECT_EQ(place("mfma_scale_f32_16x16x128_f8f6f4", "gfx950", 4), std::pair(62, 6));
  EXPECT_EQ(place("wmma_f32_16x16x16_bf16_w32", "gfx1100"), std::pair(14, 13));
  EXPECT_EQ(place("wmma_f32_16x16x16_bf16_w32_gfx12", "gfx1201"), std::pair(14, 14));
  EXPECT_EQ(wave::FindInstruction("wmma_f32_16x16x16_bf16_w32_gfx12", "gfx1201")->k(1, 1), 5);
  EXPECT_EQ(wave::FindInstruction("wmma_f32_16x16x16_fp8_fp8_w32_gfx12", "gfx1201")->k(1, 1), 9);
}

TEST(Emulator, HasEachFormatsLargestNumber) {
  EXPECT_EQ(wave::Fp8Of("gfx950").ValueOf(0x7E), 448);
  EXPECT_EQ(wave::Fp8Of("gfx942").ValueOf(0x7F), 240);
  EXPECT_EQ(wave::kE2m1.ValueOf(0xF), -6);
  EXPECT_EQ(wave::kE2m3.ValueOf(0x1F), 7.5);
  EXPECT_EQ(wave::kE3m2.ValueOf(0x1F), 28);
  EXPECT_EQ(wave::kF16.ValueOf(0x7BFF), 65504);
}

}  // namespace
}  // namespace gemmtune
