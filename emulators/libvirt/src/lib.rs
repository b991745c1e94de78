//! An emulator of libvirt behind a stand-in for virsh.
