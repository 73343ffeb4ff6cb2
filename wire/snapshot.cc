#include "wire/snapshot.h"

#include <absl/container/flat_hash_set.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include "base/hash.h"
#include "base/text.h"

namespace gemmtune {
namespace {

// The high bit and the line ends show a transfer in text mode, as in a PNG file.
constexpr std::string_view kMagic = "\x89GEMMTUNE\r\n\n";
constexpr uint64_t kVersion = 1;
constexpr size_t kVersionBytes = 4;
constexpr size_t kLengthBytes = 8;
constexpr size_t kHeaderBytes = kMagic.size() + kVersionBytes + kLengthBytes;
constexpr size_t kChecksumBytes = 64;
constexpr uint64_t kLongestBody = std::numeric_limits<int32_t>::max();

void AppendLittleEndian(std::string& bytes, uint64_t value, size_t size) {
  for (size_t i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
}

uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

Status Damaged(std::string_view how) {
  return BadInput("the snapshot is damaged: {}; copy or export it again", how);
}

// The serialized message, once the frame around it has been checked.
StatusOr<std::string_view> BodyOf(std::string_view bytes) {
  if (bytes.empty()) return BadInput("it is empty, and so not a gemmtune snapshot");
  if (!bytes.starts_with(kMagic) && !kMagic.starts_with(bytes)) {
    if (bytes.substr(0, kHeaderBytes).find("GEMMTUNE") != std::string_view::npos) {
      return Damaged("its first bytes were changed, as by a transfer in text mode");
    }
    return BadInput("it is not a gemmtune snapshot; `gemmtune export` writes those");
  }
  if (bytes.size() < kHeaderBytes + kChecksumBytes) return Damaged("it is truncated");
  const uint64_t version = LittleEndian(bytes.substr(kMagic.size(), kVersionBytes));
  if (version > kVersion) {
    return BadInput(
        "the snapshot's format is version {}, which is newer than this release's {}; "
        "upgrade gemmtune",
        version, kVersion);
  }
  const uint64_t length = LittleEndian(bytes.substr(kHeaderBytes - kLengthBytes, kLengthBytes));
  const size_t actual = bytes.size() - kHeaderBytes - kChecksumBytes;
  if (length > actual) return Damaged("it is truncated");
  if (length < actual) return Damaged("it is longer than its header says");
  const size_t summed = kHeaderBytes + length;
  if (Sha256(bytes.substr(0, summed)) != bytes.substr(summed)) {
    return Damaged("its checksum does not match");
  }
  return bytes.substr(kHeaderBytes, length);
}

Status CheckPlan(const v1::Plan& plan, const absl::flat_hash_set<std::string>& hashes) {
  if (plan.steps().empty()) return BadInput("it has no plan");
  for (const std::string& hash : plan.binaries()) {
    if (!hashes.contains(hash)) return BadInput("its binary {} is missing", Quoted(hash));
  }
  for (const v1::Step& step : plan.steps()) {
    const int binary = step.launch().binary();
    if (step.has_launch() && (binary < 0 || binary >= plan.binaries_size())) {
      return BadInput("it launches binary {}, but its plan has {}", binary, plan.binaries_size());
    }
  }
  return OkStatus();
}

Status CheckWinner(const v1::Winner& winner, const absl::flat_hash_set<std::string>& hashes) {
  if (winner.problem().shape().empty()) return BadInput("it has no shape");
  if (winner.device().arch().empty()) return BadInput("it has no device");
  if (!std::isfinite(winner.time_us()) || winner.time_us() < 0) {
    return BadInput("its time is {}", winner.time_us());
  }
  const v1::Plan& plan = winner.plan();
  GT_RETURN_IF_ERROR(CheckPlan(plan, hashes));
  // Only the binaries that the plan itself lists are stored and fetched with it.
  const absl::flat_hash_set<std::string> listed(plan.binaries().begin(), plan.binaries().end());
  for (const v1::Plan& alternate : plan.alternates()) {
    if (!alternate.alternates().empty()) return BadInput("an alternate plan has alternates");
    GT_RETURN_IF_ERROR(Annotate(CheckPlan(alternate, listed), "an alternate plan"));
  }
  return OkStatus();
}

}  // namespace

Status CheckSnapshot(const v1::Snapshot& snapshot) {
  absl::flat_hash_set<std::string> hashes;
  for (const v1::Binary& binary : snapshot.binaries()) {
    if (Sha256(binary.code()) != binary.hash()) {
      return BadInput("the snapshot's binary {} does not have that hash", Quoted(binary.hash()));
    }
    hashes.insert(binary.hash());
  }
  for (int i = 0; i < snapshot.winners_size(); ++i) {
    GT_RETURN_IF_ERROR(Annotate(CheckWinner(snapshot.winners(i), hashes),
                                fmt::format("winner {} of the snapshot", i + 1)));
  }
  return OkStatus();
}

StatusOr<v1::Snapshot> DecodeSnapshot(std::string_view bytes) {
  GT_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes));
  v1::Snapshot snapshot;
  if (body.size() > kLongestBody ||
      !snapshot.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return Damaged("its body cannot be parsed");
  }
  GT_RETURN_IF_ERROR(CheckSnapshot(snapshot));
  return snapshot;
}

StatusOr<std::string> EncodeSnapshot(const v1::Snapshot& snapshot) {
  GT_RETURN_IF_ERROR(CheckSnapshot(snapshot));
  const size_t length = snapshot.ByteSizeLong();
  if (length > kLongestBody) {
    return Unmet("the snapshot would take {}, and the format holds less than 2 GiB",
                 FormatBytes(static_cast<double>(length)));
  }
  std::string bytes(kMagic);
  AppendLittleEndian(bytes, kVersion, kVersionBytes);
  AppendLittleEndian(bytes, length, kLengthBytes);
  snapshot.AppendToString(&bytes);
  bytes += Sha256(bytes);
  return bytes;
}

StatusOr<v1::Snapshot> ReadSnapshot(const Path& path) {
  GT_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  StatusOr<v1::Snapshot> snapshot = DecodeSnapshot(bytes);
  GT_RETURN_IF_ERROR(Annotate(snapshot.status(), Quoted(path.string())));
  return snapshot;
}

Status WriteSnapshot(const Path& path, const v1::Snapshot& snapshot) {
  GT_ASSIGN_OR_RETURN(const std::string bytes, EncodeSnapshot(snapshot));
  return WriteFile(path, bytes);
}

}  // namespace gemmtune
