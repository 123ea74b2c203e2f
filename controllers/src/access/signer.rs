//! What controllers may have signed with the cluster's keys.

use jiff::Timestamp;
use kicksled_apiserver::{Credentials, Token, TokenOrigin};
use kicksled_store::Key;

use crate::Entry;

/// Holds the cluster's keys. Real signatures are random, so the simulation has a signer of its own.
pub trait Signer: Send + Sync {
    /// Answers a PEM request with a PEM certificate that is valid from the first time until the second.
    fn sign(&self, request: &[u8], validity: [Timestamp; 2]) -> Result<String, String>;

    /// A ServiceAccount's token for the Secret of this name.
    fn secret_token(&self, account: &Entry, secret: &str) -> Result<String, String>;

    /// Who made the token that a Secret holds.
    fn token_origin(&self, token: &[u8], secret: &Key) -> TokenOrigin;
}

impl Signer for Credentials {
    fn sign(&self, request: &[u8], validity: [Timestamp; 2]) -> Result<String, String> {
        self.issue_client_certificate(request, validity).map_err(|error| error.to_string())
    }

    fn secret_token(&self, account: &Entry, secret: &str) -> Result<String, String> {
        Token::for_secret(self, account, secret).map_err(|error| error.to_string())
    }

    fn token_origin(&self, token: &[u8], secret: &Key) -> TokenOrigin {
        Token::origin(self, token, secret)
    }
}

/// Gives the same answer each time, so that one seed gives one log.
pub(crate) struct FixedSigner;

impl Signer for FixedSigner {
    fn sign(&self, _: &[u8], _: [Timestamp; 2]) -> Result<String, String> {
        Ok("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".to_owned())
    }

    fn secret_token(&self, _: &Entry, _: &str) -> Result<String, String> {
        Ok("a token".to_owned())
    }

    fn token_origin(&self, token: &[u8], _: &Key) -> TokenOrigin {
        match token {
            b"a token" => TokenOrigin::ThisCluster,
            b"an old token" => TokenOrigin::OtherCluster,
            _ => TokenOrigin::User,
        }
    }
}
