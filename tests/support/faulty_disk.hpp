#pragma once

/// Puts a file system under SQLite that fails as the mapped file at `path` says. See tests/e2e/disks.py.
void install_faulty_disk(const char* path);
