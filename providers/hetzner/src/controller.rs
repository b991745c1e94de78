//! See `controllers`.
