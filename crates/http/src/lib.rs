//! The dialer and the HTTP transport that talos-cloud clients share.
