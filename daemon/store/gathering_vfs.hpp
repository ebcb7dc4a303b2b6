#pragma once

namespace poold {

/// The name of a file system for SQLite that joins adjacent writes, over its default one. SQLite writes each
/// page of its log, and each page's header, with a system call of its own, which is most of a commit's work.
///
/// A write may thus fail at a later call on the same file. That is sound only with `synchronous = FULL`,
/// under which nothing counts as written before a sync.
const char* gathering_vfs();

}  // namespace poold
