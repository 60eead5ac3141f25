//! Which coordinator a command talks to, with which key, and what to check if that fails.

use anyhow::Context;
use runwarden::protocol::ErrorCode;

use super::{output, reference::RunLink};
use crate::{
    client::{self, ApiError, Client},
    variables::{self, API_KEY, URL},
};

/// The exit code that a shell reports for a process that SIGPIPE ended.
const READER_LEFT: u8 = 141;

/// Runs a command with a client, and returns its exit code.
///
/// The API key is sent only to `RUNWARDEN_URL`, since a pasted `link` may lead anywhere. The link's
/// own address is used only if that variable is unset, and then only with the link's viewer token.
pub async fn with_client(
    link: Option<&RunLink>,
    command: impl AsyncFnOnce(&Client) -> anyhow::Result<u8>,
) -> anyhow::Result<u8> {
    let viewer_token = link.and_then(|link| link.token.clone());
    let (base, key) = match link {
        Some(link) if variables::text(URL).is_none() => (link.base.clone(), None),
        _ => (client::base_from_env()?, variables::text(API_KEY)),
    };
    let token = key.as_deref().or(viewer_token.as_deref());
    let client = Client::new(base.clone(), token).context(API_KEY)?;
    let error = match command(&client).await {
        Err(error) if output::reader_left(&error) => return Ok(READER_LEFT),
        Err(error) => error,
        code => return code,
    };

    let elsewhere = link.filter(|link| link.base.origin() != base.origin());
    let hint = match (error.downcast_ref::<ApiError>(), elsewhere) {
        (Some(_), Some(link)) => format!("the link is to {}, which is not {URL}", link.base),
        (Some(ApiError::Foreign { .. }), _) => format!("check {URL}"),
        (Some(error), _) if error.kind() == Some(ErrorCode::Unauthorized) => match key {
            Some(_) => format!("check {API_KEY}"),
            None if variables::text(URL).is_none() => format!("set {URL} and {API_KEY}"),
            None => format!("set {API_KEY}"),
        },
        _ => return Err(error),
    };
    Err(error.context(hint))
}
