//! The ready Worker: the default watchdog and no Rust host tools.

runwarden::export! {}
