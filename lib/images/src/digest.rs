//! Digests, which name everything in an image by its content, and a reader that checks one.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::str::FromStr;

use ring::digest::{Algorithm, Context, SHA256, SHA384, SHA512};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::invalid;

const ALGORITHMS: [(&str, &Algorithm); 3] = [("sha256", &SHA256), ("sha384", &SHA384), ("sha512", &SHA512)];

/// Such as `sha256:` and 64 hexadecimal digits. It is always well formed, so it is safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex(ring::digest::digest(&SHA256, bytes))))
    }

    pub(crate) fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }

    /// Passes on what `reader` gives, and fails at its end unless that has this digest.
    pub(crate) fn verify<R: Read>(&self, reader: R) -> Verified<R> {
        let algorithm = ALGORITHMS.iter().find(|(name, _)| self.0.starts_with(name)).map_or(&SHA256, |known| known.1);
        Verified { reader, expected: self.clone(), context: Context::new(algorithm) }
    }

    pub(crate) fn check(&self, bytes: &[u8]) -> Result<(), Error> {
        Ok(io::copy(&mut self.verify(bytes), &mut io::sink()).map(drop)?)
    }
}

fn hex(digest: ring::digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, hex) = text.split_once(':').ok_or("invalid checksum digest format")?;
        let (_, algorithm) = ALGORITHMS.iter().find(|known| known.0 == name).ok_or("unsupported digest algorithm")?;
        if hex.len() != algorithm.output_len() * 2 {
            return Err("invalid checksum digest length");
        }
        is_hex(hex).then(|| Self(text.to_owned())).ok_or("invalid checksum digest format")
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub(crate) struct Verified<R> {
    reader: R,
    expected: Digest,
    context: Context,
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.context.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() {
            let (actual, expected) = (hex(self.context.clone().finish()), &self.expected);
            if actual != expected.hex() {
                let message = format!("the content is damaged: its digest is {actual}, and should be {expected}");
                return Err(invalid(message).into());
            }
        }
        Ok(count)
    }
}
