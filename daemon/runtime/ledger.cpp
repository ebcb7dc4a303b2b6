#include "daemon/runtime/ledger.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <ranges>

namespace poold {
namespace {

/// A multiple of any page size.
constexpr off_t block_size = 65536;

/// Stands for this boot and this namespace of process ids.
std::uint64_t world_id() {
  struct stat space{};
  ::stat("/proc/self/ns/pid", &space);
  return std::hash<std::string>{}(
      cat(read_file("/proc/sys/kernel/random/boot_id").value_or(""), space.st_ino));
}

}  // namespace

Ledger::Ledger(const std::string& path) : file_(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW)) {
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  do {
    if (map_block().empty()) throw_errno(cat("cannot use ", quote(path)));
  } while (std::ssize(blocks_) < size / block_size);

  Entry& header = blocks_[0][0];
  const bool same_world = header.tree == world_id();
  for (const std::span<Entry> block : blocks_ | std::views::reverse) {
    for (Entry& entry : block | std::views::reverse) {
      if (&entry == &header) continue;
      if (entry.tree != 0 && !same_world) entry = {};
      (entry.job != JobId{} || entry.tree != 0 ? leftovers_ : free_).push_back(&entry);
    }
  }
  header.tree = world_id();
}

Ledger::~Ledger() {
  for (const std::span<Entry> block : blocks_) ::munmap(block.data(), block_size);
}

void Ledger::clear_leftovers() {
  for (Entry* entry : std::exchange(leftovers_, {})) give_back(*entry);
}

std::span<Ledger::Entry> Ledger::map_block() {
  const off_t offset = std::ssize(blocks_) * block_size;
  // Allocated first, since a write to a hole on a full disk would be a SIGBUS.
  errno = ::posix_fallocate(file_.get(), offset, block_size);
  if (errno != 0) return {};
  void* memory = ::mmap(nullptr, block_size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
  if (memory == MAP_FAILED) return {};
  return blocks_.emplace_back(static_cast<Entry*>(memory), block_size / sizeof(Entry));
}

void Ledger::grow() {
  for (Entry& entry : map_block() | std::views::reverse) free_.push_back(&entry);
  if (free_.empty()) free_.push_back(&unrecorded_.emplace_back());
}

}  // namespace poold
