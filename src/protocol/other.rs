//! Lets a reply hold a value that this release does not know, so that a client which is baked into
//! an image outlives the coordinator's next release. A request with such a value is still refused.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IntoDeserializer, value},
};

use super::{
    AgentState, BridgeState, CallOrigin, CallState, Clock, CountdownKind, MessageState, OnLoop,
    OnStall, Phase, Sender, VerdictLevel, WorkKind,
};

/// An enum with a variant for values that it does not know.
pub(crate) trait Growing: Sized {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
}

/// For `#[serde(deserialize_with)]` on a field of a reply.
pub(crate) fn or_other<'de, D: Deserializer<'de>, T: Growing>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::read(deserializer)
}

fn known<T: DeserializeOwned>(word: &str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word)).ok()
}

macro_rules! growing {
    ($($name:ty),*) => {$(
        impl Growing for $name {
            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(|word| known(&word).unwrap_or(Self::Other))
            }
        }

        impl Growing for Option<$name> {
            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = Option::<String>::deserialize(deserializer)?;
                Ok(word.map(|word| known(&word).unwrap_or(<$name>::Other)))
            }
        }
    )*};
}

growing!(
    AgentState,
    BridgeState,
    CallState,
    CallOrigin,
    Clock,
    CountdownKind,
    MessageState,
    Sender,
    OnLoop,
    OnStall,
    Phase,
    VerdictLevel,
    WorkKind
);
