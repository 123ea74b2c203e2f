//! The flags that envtest and its users give to upstream's programs. There are hundreds, so they are read without a list.

use std::ffi::OsString;
use std::net::SocketAddr;

use crate::Error;

/// Those that have not been taken yet, in order, each with its value.
pub(super) struct Arguments(Vec<(String, String)>);

impl Arguments {
    /// Takes `--name=value`, `--name value`, and a bare `--name` for true.
    pub(super) fn parse(words: impl Iterator<Item = OsString>) -> Self {
        let mut words = words.map(|it| it.to_string_lossy().into_owned()).filter(|word| !word.is_empty()).peekable();
        let mut flags = Vec::new();
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => (&*word, words.next_if(|next| !next.starts_with('-')).unwrap_or_else(|| "true".to_owned())),
            };
            flags.push((name.trim_start_matches('-').replace('_', "-"), value));
        }
        Self(flags)
    }

    pub(super) fn wants_help(&self) -> bool {
        self.0.iter().any(|(name, _)| matches!(&**name, "help" | "h" | "version"))
    }

    /// As upstream, the last one given counts. An empty value is none.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.take_each(name).pop().filter(|value| !value.is_empty())
    }

    /// In any of Go's spellings of true and false.
    pub(super) fn take_switch(&mut self, name: &str) -> Result<Option<bool>, Error> {
        let read = |value: String| match &*value {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
            _ => Err(Error::new(format!("--{name} must be true or false, not {value:?}"))),
        };
        self.take(name).map(read).transpose()
    }

    /// A list may be given with commas, by repeating its flag, or both.
    pub(super) fn take_list(&mut self, name: &str) -> Vec<String> {
        let given = self.take_each(name);
        let items = given.iter().flat_map(|list| list.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// The first of a list of URLs, which must be plain HTTP on loopback.
    pub(super) fn take_address(&mut self, name: &str) -> Result<SocketAddr, Error> {
        let url = self.take_list(name).into_iter().next().ok_or_else(|| Error::new(format!("--{name} is needed")))?;
        let host = url.strip_prefix("http://").unwrap_or_default().trim_end_matches('/');
        match host.replace("localhost", "127.0.0.1").parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() => Ok(address),
            _ => Err(Error::new(format!(
                "--{name} must be plain HTTP on loopback, such as http://127.0.0.1:2379, not {url:?}"
            ))),
        }
    }

    pub(super) fn names_left(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(name, _)| name)
    }

    fn take_each(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(other, _)| other == name).map(|(_, value)| value).collect()
    }
}
