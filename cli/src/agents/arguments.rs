//! Checks the user's extra arguments against those that a two-way driver understands.

use std::ffi::OsString;

/// The first argument that is neither one of `switches`, nor one of `valued` with its value.
pub fn first_unknown(args: &[OsString], switches: &[&str], valued: &[&str]) -> Option<String> {
    first_unknown_among(args, switches, valued, &[])
}

/// As [`first_unknown`]. A flag in `lists` takes all the values up to the next flag.
///
/// The result goes into the log, so it never holds a value, which may be a secret.
pub fn first_unknown_among(
    args: &[OsString],
    switches: &[&str],
    valued: &[&str],
    lists: &[&str],
) -> Option<String> {
    let mut args = args.iter().map(|arg| arg.to_string_lossy()).peekable();
    while let Some(arg) = args.next() {
        let (flag, has_value) = match arg.split_once('=') {
            Some((flag, _)) => (flag, true),
            None => (&*arg, false),
        };
        if valued.contains(&flag) {
            if !has_value && args.next().is_none() {
                return Some(format!("{flag} without a value"));
            }
        } else if lists.contains(&flag) {
            while !has_value && args.next_if(|next| !next.starts_with('-')).is_some() {}
        } else if !switches.contains(&&*arg) {
            return Some(describe(flag));
        }
    }
    None
}

fn describe(argument: &str) -> String {
    if argument.starts_with("--") {
        argument.to_owned()
    } else if argument.starts_with('-') {
        // A short flag's value may follow it without a space.
        argument.chars().take(2).collect()
    } else {
        "an argument that is no flag".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_the_first_unknown_flag_and_never_a_value() {
        for (line, expected) in [
            ("", None),
            ("--fast -m x --model=y --tools a b --fast", None),
            ("-m --odd", None),
            ("--tools a --key=secret", Some("--key")),
            ("-ksecret", Some("-k")),
            ("--fast=no", Some("--fast")),
            ("--tools=a secret", Some("an argument that is no flag")),
            ("--fast -m", Some("-m without a value")),
        ] {
            let args = Vec::from_iter(line.split_whitespace().map(OsString::from));
            let unknown = first_unknown_among(&args, &["--fast"], &["-m", "--model"], &["--tools"]);
            assert_eq!(unknown.as_deref(), expected, "{line}");
        }
    }
}
