#include "client/poolctl/spool.hpp"

#include <fcntl.h>

#include "client/poolctl/terminal.hpp"
#include "common/paths.hpp"

namespace poold::ctl {

void Spool::add(std::int64_t job, int fd, std::string bytes) {
  constexpr std::size_t most_in_memory = 16U << 20U;
  if (in_memory_ + bytes.size() <= most_in_memory) {
    in_memory_ += bytes.size();
    pieces_[job].push_back({fd, std::move(bytes)});
    return;
  }
  if (!file_) {
    std::string path = variable("TMPDIR").value_or("/tmp") + "/poolctl-XXXXXX";
    file_ = checked_fd(::mkostemp(path.data(), O_CLOEXEC),
                       "cannot make a temporary file for the jobs' output; set TMPDIR");
    ::unlink(path.c_str());
  }
  if (!write_all(file_.get(), bytes))
    throw_errno("cannot hold the jobs' output in a temporary file; set TMPDIR");
  pieces_[job].push_back({fd, {}, file_end_, bytes.size()});
  file_end_ += std::ssize(bytes);
}

void Spool::print(std::int64_t job) {
  auto node = pieces_.extract(job);
  if (!node) return;
  for (Piece& piece : node.mapped()) {
    std::string bytes = std::move(piece.bytes);
    in_memory_ -= bytes.size();
    if (piece.size > 0) {
      bytes.resize(piece.size);
      if (::pread(file_.get(), bytes.data(), piece.size, piece.offset) != std::ssize(bytes))
        throw_errno("cannot read back the jobs' output");
      ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, piece.offset, std::ssize(bytes));
    }
    write_to(piece.fd, bytes);
  }
}

}  // namespace poold::ctl
