//! The machines, network, request journal and faults that the sandbox's emulators share.
