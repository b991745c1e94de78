//! Emulated clouds and Talos nodes on loopback.
