//! Saves and restores a thread's folder and conversation.
