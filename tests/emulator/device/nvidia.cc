// NVIDIA's cp.async, ldmatrix and mma.sync, with the layouts of the PTX manual.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "tests/emulator/device/block.h"
#include "tests/emulator/device/fault.h"
#include "tests/emulator/formats.h"

namespace wave {
namespace {

template <typename Operands>
std::array<Operands*, 32> AllLanes(std::span<void* const> lanes) {
  if (std::ranges::count(lanes, nullptr) != 0) Fault("a matrix instruction has inactive lanes");
  std::array<Operands*, 32> all{};
  std::ranges::transform(lanes, all.begin(),
                         [](void* lane) { return static_cast<Operands*>(lane); });
  return all;
}

struct Dealing {
  const unsigned* row;
  unsigned* matrices;
  int count;
  bool transposed;
};

void DealMatrices(std::span<void* const> operands) {
  const auto lanes = AllLanes<Dealing>(operands);
  for (int lane = 0; lane < 32; ++lane) {
    const Dealing& own = *lanes[lane];
    for (int matrix = 0; matrix < own.count; ++matrix) {
      const auto element = [&](int row, int column) {
        if (own.transposed) std::swap(row, column);
        return CodeAt(lanes[8 * matrix + row]->row, column, 16);
      };
      own.matrices[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1)
                                                                   << 16;
    }
  }
}

struct Multiplication {
  MmaFormat format;
  const unsigned* a;
  const unsigned* b;
  float* sums;
};

std::vector<float> ValuesOf(const Format& format) {
  std::vector<float> values(size_t{2} * format.sign());
  for (uint32_t code = 0; code < values.size(); ++code) {
    values[code] = static_cast<float>(format.ValueOf(code));
  }
  return values;
}

void MultiplyFragments(std::span<void* const> operands) {
  static const std::array kValues = {ValuesOf(kBf16), ValuesOf(kF16), ValuesOf(kE4m3)};
  const auto lanes = AllLanes<Multiplication>(operands);
  const std::vector<float>& values = kValues[static_cast<int>(lanes[0]->format)];
  const int bits = lanes[0]->format == MmaFormat::kE4m3 ? 8 : 16;
  const int in_word = 32 / bits;

  // By row of A or column of B, and then by k.
  std::array<std::array<float, 32>, 16> a{};
  std::array<std::array<float, 32>, 8> b{};
  for (int lane = 0; lane < 32; ++lane) {
    const auto unpack = [&](const unsigned& word, std::array<float, 32>& line, int half) {
      for (int e = 0; e < in_word; ++e) {
        line[(4 * half + lane % 4) * in_word + e] = values[CodeAt(&word, e, bits)];
      }
    };
    for (int i = 0; i < 4; ++i) unpack(lanes[lane]->a[i], a[lane / 4 + i % 2 * 8], i / 2);
    for (int i = 0; i < 2; ++i) unpack(lanes[lane]->b[i], b[lane / 4], i);
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      float sum = 0;
      for (int k = 0; k < 8 * in_word; ++k) {
        sum += a[lane / 4 + i / 2 * 8][k] * b[lane % 4 * 2 + i % 2][k];
      }
      lanes[lane]->sums[i] += sum;
    }
  }
}

}  // namespace

void wave_require_alignment(const void* address, int bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes == 0) return;
  Fault(fmt::format("an access of {} bytes is not aligned to them", bytes));
}

void wave_copy_later(void* target, const void* source, int bytes) {
  Lane& lane = *RunningLane();
  Lane::Copy& copy = lane.copies.emplace_back(lane.copy_groups, target, bytes);
  std::memcpy(copy.data.data(), source, bytes);
}

void wave_commit_copies() { ++RunningLane()->copy_groups; }

void wave_await_copies(int pending) {
  Lane& lane = *RunningLane();
  while (!lane.copies.empty() && lane.copies.front().group < lane.copy_groups - pending) {
    const Lane::Copy& copy = lane.copies.front();
    BlockLds().Check(reinterpret_cast<uintptr_t>(copy.target), copy.bytes, Access::kWrite,
                     lane.thread, __builtin_return_address(0));
    std::memcpy(copy.target, copy.data.data(), copy.bytes);
    lane.copies.pop_front();
  }
}

void wave_deal_matrices(const unsigned* row, unsigned* matrices, int count, bool transposed) {
  Dealing dealing{row, matrices, count, transposed};
  Join(DealMatrices, &dealing);
}

void wave_mma_sync(MmaFormat format, const unsigned* a, const unsigned* b, float* sums) {
  Multiplication multiplication{format, a, b, sums};
  Join(MultiplyFragments, &multiplication);
}

}  // namespace wave
