//! Talos secrets, machine configs and patches.
