//! Runwarden looks after long-running AI agent runs from a Cloudflare Durable Object.

pub mod protocol;
