//! The bare-metal provider of talos-cloud.
