//! Parsers for the values that people type on the command line.

use std::time::Duration;

use runwarden::protocol::Limit;

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(Limit::duration);
    duration.ok_or_else(|| {
        r#"expected a positive duration with a unit, such as "50ms" or "10s""#.to_owned()
    })
}
