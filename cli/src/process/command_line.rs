//! What to start, as plain data, so that code without I/O can choose it.

use std::ffi::OsString;

#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables to set, beside those that it inherits.
    pub variables: Vec<(&'static str, String)>,
    pub file: Option<GivenFile>,
}

/// A file that is written to a private folder, for as long as the program runs.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenFile {
    /// The variable in which the program finds the file's path.
    pub variable: &'static str,
    pub name: &'static str,
    pub text: &'static str,
}

impl CommandLine {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            variables: Vec::new(),
            file: None,
        }
    }

    pub fn shell(line: &str) -> Self {
        Self::new("/bin/sh").with_args(["-c", line])
    }

    pub fn with_args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn with_file(mut self, file: GivenFile) -> Self {
        self.file = Some(file);
        self
    }

    pub fn with_variable(mut self, name: &'static str, value: String) -> Self {
        self.variables.push((name, value));
        self
    }
}
