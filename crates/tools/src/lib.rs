//! Finds a program, or installs a pinned and checksummed build of it.
