//! The stateless MCP revision repeats parts of the body in headers, for proxies to route by.
//! The two must agree, or a proxy and the bridge would act on different things.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::value::RawValue;

use super::Headers;
use crate::engine::json;

const MARK: &str = "x-mcp-header";

pub(super) fn check(headers: Headers<'_>, name: &str, expected: &str) -> Result<(), String> {
    verify(headers, name, |given| given == Some(expected))
}

/// Checks the `Mcp-Param-…` header of each argument that the tool's schema marks for one.
pub(super) fn check_params(
    headers: Headers<'_>,
    schema: &str,
    value: Option<&str>,
) -> Result<(), String> {
    if !schema.contains(MARK) {
        return Ok(());
    }
    let value = value.filter(|value| *value != "null");
    let [suffix, properties] = json::members(schema, [MARK, "properties"]);
    if let Some(suffix) = suffix.and_then(json::string) {
        let number = |text: Option<&str>| text?.parse::<f64>().ok();
        verify(headers, &format!("Mcp-Param-{suffix}"), |given| {
            given == value.map(json::plain).as_deref()
                || number(value).is_some_and(|n| Some(n) == number(given))
        })?;
    }
    let properties: BTreeMap<String, &RawValue> =
        serde_json::from_str(properties.unwrap_or("{}")).unwrap_or_default();
    for (key, schema) in properties
        .iter()
        .filter(|(_, schema)| schema.get().contains(MARK))
    {
        let [value] = json::members(value.unwrap_or("{}"), [key]);
        check_params(headers, schema.get(), value)?;
    }
    Ok(())
}

fn verify(
    headers: Headers<'_>,
    name: &str,
    matches: impl Fn(Option<&str>) -> bool,
) -> Result<(), String> {
    let given = headers(name);
    let encoded = given
        .as_deref()
        .and_then(|given| given.strip_prefix("=?base64?")?.strip_suffix("?="));
    let decoded = match encoded {
        None => given.clone(),
        Some(encoded) => {
            let text = STANDARD
                .decode(encoded)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok());
            Some(text.ok_or_else(|| format!("the {name} header is not valid base64"))?)
        }
    };
    if matches(decoded.as_deref()) {
        Ok(())
    } else {
        Err(format!("the {name} header does not match the body"))
    }
}
