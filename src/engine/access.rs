//! Run ids, tokens, and who may use which route.

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::{
    engine::{
        config::Auth,
        fault::{Fault, Result},
        text::{digest, hex},
    },
    protocol::{ErrorCode, RunId},
};

const RUN_PREFIX: &str = "run_";
const THREAD_HASH_BYTES: usize = 12;
const RUN_HASH_BYTES: usize = 8;
const TOKEN_BYTES: usize = 24;

/// The name of a thread's Durable Object.
pub(crate) fn object_name(thread_id: &str) -> String {
    digest(&["thread", thread_id], THREAD_HASH_BYTES)
}

impl RunId {
    /// The same thread and seed give the same id, which is what makes creating a run idempotent.
    pub(crate) fn derive(thread_id: &str, seed: &[&str]) -> Self {
        Self(
            [
                RUN_PREFIX,
                &object_name(thread_id),
                &digest(seed, RUN_HASH_BYTES),
            ]
            .concat(),
        )
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(RUN_PREFIX)?;
        is_hex(digits, THREAD_HASH_BYTES + RUN_HASH_BYTES).then(|| Self(text.to_owned()))
    }

    /// The name of the Durable Object that holds the run.
    pub(crate) fn object_name(&self) -> &str {
        let start = RUN_PREFIX.len();
        self.0
            .get(start..start + 2 * THREAD_HASH_BYTES)
            .unwrap_or_default()
    }
}

/// The random bytes that one new run needs.
pub(crate) type Entropy = [[u8; TOKEN_BYTES]; 4];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub agent: String,
    pub bridge: String,
    pub viewer: String,
}

const AGENT_PREFIX: &str = "rwa_";
const BRIDGE_PREFIX: &str = "rwb_";
const VIEWER_PREFIX: &str = "rwv_";

impl Tokens {
    pub fn new([agent, bridge, viewer]: [&[u8]; 3]) -> Self {
        Self {
            agent: format!("{AGENT_PREFIX}{}", hex(agent)),
            bridge: format!("{BRIDGE_PREFIX}{}", hex(bridge)),
            viewer: format!("{VIEWER_PREFIX}{}", hex(viewer)),
        }
    }

    /// Viewers keep their token, and the lost agent's tokens open nothing new.
    pub fn for_retry(seed: &str, earlier: &Self) -> Self {
        Self {
            agent: format!("{AGENT_PREFIX}{}", digest(&["agent", seed], TOKEN_BYTES)),
            bridge: format!("{BRIDGE_PREFIX}{}", digest(&["bridge", seed], TOKEN_BYTES)),
            viewer: earlier.viewer.clone(),
        }
    }
}

/// Who a route is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    App,
    AppOrViewer,
    Agent,
    Bridge,
}

/// What a request presents.
#[derive(Default)]
pub(crate) struct Credentials {
    pub bearer: Option<String>,
    /// The `token` query parameter, which only a viewer may use.
    pub query: Option<String>,
}

impl Credentials {
    /// Whether this has the form of a run token for the audience. Only the run's object can say
    /// whether it is the right one, and no other request is worth waking an object for.
    pub fn may_hold_run_token(&self, audience: Audience) -> bool {
        let is_token = |given: &Option<String>, prefix: &str| {
            let digits = given
                .as_deref()
                .and_then(|given| given.strip_prefix(prefix));
            digits.is_some_and(|digits| is_hex(digits, TOKEN_BYTES))
        };
        match audience {
            Audience::App => false,
            Audience::AppOrViewer => {
                is_token(&self.bearer, VIEWER_PREFIX) || is_token(&self.query, VIEWER_PREFIX)
            }
            Audience::Agent => is_token(&self.bearer, AGENT_PREFIX),
            Audience::Bridge => is_token(&self.bearer, BRIDGE_PREFIX),
        }
    }

    /// Whether an admitted request is a viewer's, even on a deployment that needs no API key.
    pub fn is_viewer(&self) -> bool {
        self.may_hold_run_token(Audience::AppOrViewer)
    }
}

fn is_hex(digits: &str, bytes: usize) -> bool {
    digits.len() == 2 * bytes
        && digits
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Admits a request or says why not. `tokens` is `None` where there is no such run, so that
/// only the app can tell an unknown run from a wrong token.
pub(crate) fn admit(
    audience: Audience,
    given: &Credentials,
    auth: &Auth,
    tokens: Option<&Tokens>,
) -> Result<()> {
    let is = |given: &Option<String>, secret: &String| {
        given
            .as_ref()
            .is_some_and(|given| given.as_bytes().ct_eq(secret.as_bytes()).into())
    };
    let holds_run_token = tokens.is_some_and(|tokens| match audience {
        Audience::App => false,
        Audience::AppOrViewer => {
            is(&given.bearer, &tokens.viewer) | is(&given.query, &tokens.viewer)
        }
        Audience::Agent => is(&given.bearer, &tokens.agent),
        Audience::Bridge => is(&given.bearer, &tokens.bridge),
    });
    match (audience, auth) {
        _ if holds_run_token => Ok(()),
        (Audience::Agent, _) => Err(needs("this run's agent token")),
        (Audience::Bridge, _) => Err(needs("this run's bridge token")),
        (_, Auth::Open) => Ok(()),
        (_, Auth::Keys(keys)) if keys.is_empty() => Err(ErrorCode::NotConfigured.because(
            "no API key is set: run `wrangler secret put API_KEY`, or set AUTH = \"none\" \
             if something else guards this Worker",
        )),
        (_, Auth::Keys(keys)) if keys.iter().any(|key| is(&given.bearer, key)) => Ok(()),
        (Audience::App, _) => Err(needs("the API key")),
        (Audience::AppOrViewer, _) => Err(needs("the API key or this run's viewer token")),
    }
}

fn needs(what: &str) -> Fault {
    ErrorCode::Unauthorized.because(format!(
        "this route needs `Authorization: Bearer` with {what}"
    ))
}
