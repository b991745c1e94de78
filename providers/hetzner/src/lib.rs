//! The Hetzner Cloud provider of talos-cloud.
