//! What to start, as plain data, so that code without I/O can choose it.

use std::ffi::OsString;

#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables to set, beside those that it inherits.
    pub variables: Vec<(&'static str, String)>,
}

impl CommandLine {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            variables: Vec::new(),
        }
    }

    pub fn shell(line: &str) -> Self {
        Self::new("/bin/sh").with_args(["-c", line])
    }

    pub fn with_args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn with_variable(mut self, name: &'static str, value: String) -> Self {
        self.variables.push((name, value));
        self
    }
}
