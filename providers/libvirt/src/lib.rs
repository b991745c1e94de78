//! The libvirt provider of talos-cloud.
