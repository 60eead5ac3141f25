//! Checks a run's secrets, and gives them to its agent.

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        store::{Document, Store},
        text::quote,
    },
    protocol::{ErrorCode, RunId, SecretValues, Secrets, limits},
};

impl<S: Store> Thread<S> {
    /// The agent's token is in every launch, so it takes the claim as well to read them.
    pub fn secrets(&self, id: &RunId, instance: Option<&str>) -> Result<Secrets> {
        let run = self.run(id)?;
        run.presence().check_claim(instance)?;
        if !run.presence().is_claimed() || !run.inbox().can().is_some_and(|can| can.secrets) {
            return Err(ErrorCode::NotSupported.because(
                "first send a heartbeat with a `Runwarden-Instance` and `Runwarden-Can: secrets`",
            ));
        }
        if run.settling().closure().is_some() {
            return Err(ErrorCode::Closed.because("the run is over, and its secrets are erased"));
        }
        let text = self.store.document(run.key(), Document::Secrets)?;
        // The parser's own words could quote a value.
        let secrets = serde_json::from_str(text.as_deref().unwrap_or("{}"))
            .map_err(|_| Fault::unreadable("the secrets are damaged"))?;
        Ok(Secrets { secrets })
    }
}

/// Refuses what could not be put in a process's environment, or would change the supervisor's own.
pub(super) fn check_secrets(SecretValues(secrets): &SecretValues) -> Result<()> {
    let bytes = secrets.iter().map(|(name, value)| name.len() + value.len());
    if bytes.sum::<usize>() > limits::SECRET_BYTES {
        return Err(Fault::too_large("secrets", limits::SECRET_BYTES));
    }
    for (name, value) in secrets {
        let is_word = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let why = if !is_word
            || name
                .bytes()
                .next()
                .is_none_or(|first| first.is_ascii_digit())
        {
            "a name is letters, digits and `_`, and does not start with a digit, such as GITHUB_TOKEN"
        } else if name.starts_with("RUNWARDEN_") {
            "names that start with RUNWARDEN_ are the supervisor's own"
        } else if value.contains('\0') {
            "a value cannot hold a NUL character"
        } else {
            continue;
        };
        return Err(Fault::invalid(format!("secrets: {}: {why}", quote(name))));
    }
    Ok(())
}
