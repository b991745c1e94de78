//! An emulator of the Hetzner Cloud API and its rescue system.
