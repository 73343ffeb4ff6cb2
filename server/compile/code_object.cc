#include "server/compile/code_object.h"

#include <absl/cleanup/cleanup.h>
#include <elf.h>
#include <msgpack.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <span>

#include "base/numbers.h"

namespace gemmtune {
namespace {

constexpr uint32_t kMetadataNote = 32;  // NT_AMDGPU_METADATA.
constexpr std::string_view kNoteOwner("AMDGPU\0", 7);
constexpr int kNoteAlignment = 4;

std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size = -1) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()), size);
}

template <typename Record>
std::optional<Record> RecordAt(std::string_view bytes, uint64_t offset) {
  Record record{};
  if (Slice(bytes, offset).size() < sizeof(record)) return std::nullopt;
  std::memcpy(&record, bytes.data() + offset, sizeof(record));
  return record;
}

std::string_view MetadataAmong(std::string_view notes) {
  while (const auto note = RecordAt<Elf64_Nhdr>(notes, 0)) {
    const int64_t start = sizeof(Elf64_Nhdr) + RoundUp(note->n_namesz, kNoteAlignment);
    if (note->n_type == kMetadataNote &&
        Slice(notes, sizeof(Elf64_Nhdr), note->n_namesz) == kNoteOwner) {
      return Slice(notes, start, note->n_descsz);
    }
    notes = Slice(notes, start + RoundUp(note->n_descsz, kNoteAlignment));
  }
  return {};
}

std::string_view MetadataOf(std::string_view bytes) {
  const auto file = RecordAt<Elf64_Ehdr>(bytes, 0);
  if (!file.has_value() || !bytes.starts_with(ELFMAG)) return {};
  for (size_t i = 0; i < file->e_phnum; ++i) {
    const auto segment = RecordAt<Elf64_Phdr>(Slice(bytes, file->e_phoff), i * file->e_phentsize);
    if (!segment.has_value() || segment->p_type != PT_NOTE) continue;
    const auto metadata = MetadataAmong(Slice(bytes, segment->p_offset, segment->p_filesz));
    if (!metadata.empty()) return metadata;
  }
  return {};
}

// Null unless `map` is one, and has a value of that type under `key`.
const msgpack_object* Find(const msgpack_object& map, std::string_view key,
                           msgpack_object_type type) {
  if (map.type != MSGPACK_OBJECT_MAP) return nullptr;
  for (const msgpack_object_kv& entry : std::span(map.via.map.ptr, map.via.map.size)) {
    if (entry.key.type == MSGPACK_OBJECT_STR && entry.val.type == type &&
        std::string_view(entry.key.via.str.ptr, entry.key.via.str.size) == key) {
      return &entry.val;
    }
  }
  return nullptr;
}

int32_t Most(const msgpack_object_array& kernels, std::string_view key) {
  uint64_t most = 0;
  for (const msgpack_object& kernel : std::span(kernels.ptr, kernels.size)) {
    const msgpack_object* const number = Find(kernel, key, MSGPACK_OBJECT_POSITIVE_INTEGER);
    if (number != nullptr) most = std::max(most, number->via.u64);
  }
  return static_cast<int32_t>(std::min<uint64_t>(most, std::numeric_limits<int32_t>::max()));
}

}  // namespace

v1::Resources ReadCodeObject(std::string_view bytes) {
  const std::string_view packed = MetadataOf(bytes);
  msgpack_unpacked metadata;
  msgpack_unpacked_init(&metadata);
  const absl::Cleanup destroy = [&] { msgpack_unpacked_destroy(&metadata); };
  v1::Resources resources;
  if (msgpack_unpack_next(&metadata, packed.data(), packed.size(), nullptr) !=
      MSGPACK_UNPACK_SUCCESS) {
    return resources;
  }
  const msgpack_object* const list = Find(metadata.data, "amdhsa.kernels", MSGPACK_OBJECT_ARRAY);
  if (list == nullptr) return resources;

  const msgpack_object_array& kernels = list->via.array;
  resources.set_registers(Most(kernels, ".vgpr_count"));  // Accumulation registers included.
  resources.set_scalar_registers(Most(kernels, ".sgpr_count"));
  resources.set_shared_bytes(Most(kernels, ".group_segment_fixed_size"));
  // Registers that are spilled to other registers cost no memory, and are not counted.
  resources.set_spill_bytes(Most(kernels, ".private_segment_fixed_size"));
  return resources;
}

}  // namespace gemmtune
