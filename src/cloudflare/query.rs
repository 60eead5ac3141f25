//! A request's query parameters. An empty value is the same as none, except in a filter.

use std::ops::RangeInclusive;

use serde::de::{DeserializeOwned, IntoDeserializer, value};
use worker::url::form_urlencoded;

use crate::{
    engine::{
        fault::{Fault, Result},
        index::Filter,
        text::{cut, quote},
        thread::check_name,
    },
    protocol::Seq,
};

/// The largest whole number that JSON clients hold exactly.
pub const LARGEST: i64 = (1 << 53) - 1;

pub const LAST_EVENT_ID: &str = "Last-Event-ID";

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(
            form_urlencoded::parse(text.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// A misspelt key must not be taken for an absent one.
    pub fn allow(&self, keys: &[&str]) -> Result<()> {
        let is_known = |key: &str| keys.contains(&key) || key == "threadId" || key == "token";
        match self.0.iter().find(|(key, _)| !is_known(key)) {
            Some((key, _)) => Err(Fault::invalid(format!(
                "unknown query parameter {}",
                quote(key)
            ))),
            None => Ok(()),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        let value = self
            .0
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, value)| value.as_str());
        value.filter(|value| !value.is_empty())
    }

    /// An empty filter is usually a variable that was never set, and must not list everything.
    pub fn refuse_empty(&self, filters: &[&str]) -> Result<()> {
        let mut given = self.0.iter();
        match given.find(|(key, value)| value.is_empty() && filters.contains(&key.as_str())) {
            Some((key, _)) => Err(Fault::invalid(format!(
                "{key}: the value is empty; give one, or leave the parameter out"
            ))),
            None => Ok(()),
        }
    }

    pub fn number(&self, key: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        self.text(key)
            .map(|text| number(key, text, range))
            .transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        let flag = self
            .text(key)
            .map(|text| match text.to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(true),
                "false" | "0" => Ok(false),
                _ => Err(Fault::invalid(format!(
                    "{key}: {} is not true or false",
                    quote(text)
                ))),
            });
        flag.transpose()
    }

    pub fn choice<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let choice = self
            .text(key)
            .map(|text| T::deserialize(cut(text, 128).into_deserializer()));
        choice
            .transpose()
            .map_err(|error: value::Error| Fault::invalid(format!("{key}: {error}")))
    }

    pub fn last_seq(&self) -> Result<Seq> {
        Ok(self.number("lastSeq", -1..=LARGEST)?.map_or(Seq::NONE, Seq))
    }

    pub fn filter(&self) -> Result<Filter> {
        self.allow(&[
            "status", "phase", "waiting", "warned", "owner", "limit", "cursor",
        ])?;
        self.refuse_empty(&["threadId", "status", "phase", "waiting", "warned", "owner"])?;
        for key in ["threadId", "owner"] {
            self.text(key)
                .map(|name| check_name(key, name))
                .transpose()?;
        }
        // The last of two would win, and text that was pasted into a URL unescaped could add one.
        if self.0.iter().filter(|(key, _)| key == "owner").count() > 1 {
            return Err(Fault::invalid("owner: give only one"));
        }
        Ok(Filter {
            status: self.choice("status")?,
            phase: self.choice("phase")?,
            waiting: self.flag("waiting")?,
            warned: self.flag("warned")?,
            owner: self.text("owner").map(str::to_owned),
            limit: self.number("limit", 1..=1000)?.unwrap_or(50) as usize,
            cursor: self.text("cursor").map(str::to_owned),
        })
    }
}

pub fn number(name: &str, text: &str, range: RangeInclusive<i64>) -> Result<i64> {
    text.parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            Fault::invalid(format!(
                "{name}: {} is not a whole number from {} to {}",
                quote(text),
                range.start(),
                range.end()
            ))
        })
}
