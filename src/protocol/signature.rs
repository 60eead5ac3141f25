//! Signatures as [Standard Webhooks](https://www.standardwebhooks.com) defines them.

use std::{fmt, str::FromStr};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A key that signs requests: `whsec_` plus base64.
#[derive(Clone)]
pub struct SigningSecret {
    mac: Hmac<Sha256>,
    key_bytes: usize,
}

/// Text that is not a [`SigningSecret`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretError;

impl fmt::Display for SecretError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "not `whsec_` plus base64; make one with: echo \"whsec_$(openssl rand -base64 32)\"",
        )
    }
}

impl std::error::Error for SecretError {}

impl FromStr for SigningSecret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        let key = text
            .trim()
            .strip_prefix("whsec_")
            .and_then(|key| BASE64.decode(key).ok())
            .filter(|key| !key.is_empty())
            .ok_or(SecretError)?;
        Hmac::new_from_slice(&key)
            .map(|mac| Self {
                mac,
                key_bytes: key.len(),
            })
            .map_err(|_| SecretError)
    }
}

impl SigningSecret {
    /// Whether the key is shorter than Standard Webhooks allows.
    pub(crate) fn is_weak(&self) -> bool {
        self.key_bytes < 24
    }

    /// The `webhook-signature` header for a `webhook-id`, a `webhook-timestamp` and a body.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let mut mac = self.mac.clone();
        for part in [id.as_bytes(), b".", timestamp.as_bytes(), b".", body] {
            mac.update(part);
        }
        format!("v1,{}", BASE64.encode(mac.finalize().into_bytes()))
    }

    /// Whether a `webhook-signature` header holds this key's signature. The caller checks that
    /// the timestamp is recent.
    pub fn verify(&self, id: &str, timestamp: &str, body: &[u8], header: &str) -> bool {
        let expected = self.sign(id, timestamp, body);
        header
            .split(' ')
            .any(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
    }
}
